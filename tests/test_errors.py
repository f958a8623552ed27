import pytest

from fedids.errors import InputError, import_extra


@pytest.mark.parametrize(("extra", "libraries"), [("he", "tenseal"), ("explain", "lime shap"), ("pcap", "nfstream")])
def test_a_missing_extra_names_its_install_command(extra, libraries):
    with pytest.raises(InputError, match=rf"fedids\[{extra}\].*: pip install {libraries}$"):
        import_extra("a_library_that_is_absent", extra)
