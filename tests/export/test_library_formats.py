import pytest
from exports import assert_gives_pytorchs_logits, cases


@pytest.mark.parametrize(("family", "form"), cases("keras", "kerashub", "hf"))
def test_an_export_gives_pytorchs_logits(family, form, request):
    assert_gives_pytorchs_logits(family, form, request)
