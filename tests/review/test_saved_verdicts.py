import pytest

from earmark.review.saved_verdicts import select_newest_saves


@pytest.mark.parametrize("name", ["verdicts (1).csv", "verdicts(1).csv", "verdicts-1.csv"])
def test_newest_save_of_a_review_replaces_earlier_ones_only(tmp_path, caplog, name):
    def write_save(file_name, cell):
        (tmp_path / file_name).write_text(f"path,label,verdict,save\na.wav,x,right,{cell}\n")
        return str(tmp_path / file_name)

    first, newest = write_save("verdicts.csv", "review-ab-9"), write_save(name, "review-ab-10")
    other_review = write_save("verdicts (2).csv", "review-cd-11")
    clips = write_save("clips.csv", "")
    assert select_newest_saves([clips, first]) == [clips, newest]
    assert f"using {newest} instead of {first}" in caplog.text
    assert select_newest_saves([newest, other_review, first]) == [newest, other_review]
