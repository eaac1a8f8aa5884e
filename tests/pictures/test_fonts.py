from matplotlib.figure import Figure

from tfbach.pictures import fonts


def test_a_letter_that_no_font_has_is_spelled_out_and_is_never_a_box(monkeypatch, recwarn):
    monkeypatch.setattr(fonts, "_system_fonts", list)
    monkeypatch.setattr(fonts, "_family_with", fonts._family_with.__wrapped__)
    figure = Figure()
    title = figure.suptitle("Жд 癌 $a^$")
    fonts.legible(figure).draw_without_rendering()
    assert title.get_text() == "Жд Ai $a^$"
    assert not recwarn.list
