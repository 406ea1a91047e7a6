"""Add an archive to a collection, which the site calls a season."""

from collections.abc import Iterator
from itertools import count

from resources.errors import WorkError
from resources.frozen import Frozen
from resources.publishers.bilibili.api import Api
from resources.publishers.bilibili.archives import Details
from resources.publishers.bilibili.ledger import Ledger, SiteWrite

_PAGE_SIZE = 30


class _Named(Frozen):
    id: int
    title: str


class _Sections(Frozen):
    sections: tuple[_Named, ...] | None = None


class Season(Frozen):
    season: _Named
    sections: _Sections | None = None

    @property
    def section_ids(self) -> list[int]:
        return [each.id for each in (self.sections and self.sections.sections) or ()]


class _SeasonPage(Frozen):
    total: int
    seasons: tuple[Season, ...] | None = None


class _Episode(Frozen):
    aid: int


class _Section(Frozen):
    episodes: tuple[_Episode, ...] | None = None


def season_named(api: Api, wanted: int | str) -> Season:
    """Find a season by its title or its id."""
    seasons, name = [each for each in _seasons(api) if each.section_ids], str(wanted).strip()
    by_id = [each for each in seasons if str(each.season.id) == name]
    by_title = [each for each in seasons if each.season.title.strip() == name]
    matches = by_id if isinstance(wanted, int) else by_title or by_id
    if len(matches) == 1:
        return matches[0]
    listed = ", ".join(f"“{each.season.title}” ({each.season.id})" for each in matches or seasons)
    if matches:
        message = f"Several collections have that title: {listed}. Give the id in [bilibili]."
        raise WorkError("collection_ambiguous", message)
    raise WorkError(
        "collection_not_found",
        f"The account has no collection “{name}”; it has {listed or 'none'}. "
        "Create it in the creator centre or correct [bilibili], then retry.",
    )


def add_episode(api: Api, ledger: Ledger, season: Season, details: Details) -> None:
    archive, url = details.archive, f"{api.member}/x2/creative/web/season/section"

    def find() -> int | None:
        """Return the section that holds the video. A person may have added or moved it."""
        for section in season.section_ids:
            episodes = api.get(_Section, url, id=section).episodes or ()
            if any(episode.aid == archive.aid for episode in episodes):
                return section
        return None

    def send() -> int:
        assert details.videos, "a reviewed archive has parts"
        section, cid = season.section_ids[0], details.videos[0].cid
        episode = {"aid": archive.aid, "cid": cid, "title": archive.title, "charging_pay": 0}
        api.post_json(Frozen, f"{url}/episodes/add", {"sectionId": section, "episodes": [episode]})
        return section

    name = f"episode {season.season.id} {archive.aid}"
    what = f"{archive.bvid} into “{season.season.title}”"
    write = SiteWrite(name, what, "that collection, and whether another one holds the video", find)
    if not (ledger.reconcile(write) or find()):
        ledger.attempt(write, send)


def _seasons(api: Api) -> Iterator[Season]:
    seen = 0
    for number in count(1):
        page = api.get(
            _SeasonPage, f"{api.member}/x2/creative/web/seasons", pn=number, ps=_PAGE_SIZE
        )
        yield from page.seasons or ()
        seen += len(page.seasons or ())
        if not page.seasons or seen >= page.total:
            return
