"""ONNX Runtime is the independent reference: it shares no code with fedids' own scoring."""

import numpy as np
import onnx
import onnxruntime

from fedids.exporting.onnx_file import onnx_model


def assert_same(detector, values):
    model = onnx_model(detector)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    probabilities, score, alert, chosen = session.run(None, {"values": values})
    expected = detector.score(values)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-5, rtol=0)
    np.testing.assert_allclose(score, expected.attack, atol=1e-5, rtol=0)
    # Only a tie can part them.
    assert (alert != detector.alerts(values)).mean() < 0.002
    assert (chosen != expected.classes).mean() < 0.002
