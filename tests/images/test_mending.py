import pytest
from PIL.PngImagePlugin import PngInfo

from vald_agent import ImageError, load_image
from vald_agent.evaluation.samples import sample
from vald_agent.images.export import encode

CAT = sample("cat")


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("missing", [1, 2])
def test_a_jpeg_without_its_end_marker_is_read_and_one_without_its_end_is_not(progressive, missing):
    whole = encode(CAT, "JPEG", progressive=progressive)
    assert load_image(whole[:-missing]).tobytes() == load_image(whole).tobytes()
    with pytest.raises(ImageError, match="cut off"):
        load_image(whole[:-600])


@pytest.mark.parametrize("add", [PngInfo.add_text, PngInfo.add_itxt])
def test_a_png_with_megabytes_of_packed_text_is_read(add):
    add(notes := PngInfo(), "workflow", "node " * 2_000_000, zip=True)
    assert load_image(encode(CAT, "PNG", pnginfo=notes)).tobytes() == CAT.tobytes()
