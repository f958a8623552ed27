import polars as pl
import pytest

from fedids.operations.detecting.company import Company

SOURCES = ["10.0.0.1"] * 3 + ["198.51.100.1", "10.0.0.2", "10.0.0.3", "10.0.0.1", "10.0.0.4", "10.0.0.5", "10.0.0.1"]


@pytest.mark.parametrize("size", [1, 3, 10])
def test_a_log_has_several_hosts_from_the_fifth_inside_source_on(size):
    about = pl.DataFrame({"src": SOURCES}).with_columns(src_inside=pl.col("src").str.starts_with("10."))
    company = Company()
    assert [each for batch in about.iter_slices(size) for each in company.see(batch)] == [False] * 8 + [True] * 2
