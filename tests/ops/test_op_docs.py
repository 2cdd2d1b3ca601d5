import op_docs


def test_the_page_of_ops_is_current():
    assert op_docs.PAGE.read_text() == op_docs.page(), "run python tests/ops/op_docs.py"
