"""A song's page names the readings that may be wrong."""


def test_an_uncertain_reading_is_named_under_its_line(console, backline):
    song = backline.json("song", backline.write(["忘れがたき故郷"])).item
    page = console.get(f"/items/{song['id']}").text
    assert "Uncertain reading: 故郷 ふるさと, or else こきょう" in page
