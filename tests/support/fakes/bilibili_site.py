"""The fake Bilibili's data and validation. It refuses any doubtful request."""

import base64
import hashlib
import html
import json
import secrets
from collections import Counter
from dataclasses import dataclass, field
from itertools import count

from resources import clock

MID = 3_546_000_000_123_456
IN_REVIEW, SCHEDULED, PRIVATE, REJECTED = -30, -40, -50, -2
_LONGEST_PAGE = 5


class Refusal(Exception):
    def __init__(self, code, message="", status=200):
        self.code, self.message, self.status = code, message, status


@dataclass
class Upload:
    """Chunks are hashed in order as they come. `content` stays empty unless bytes are kept."""

    filename: str
    cid: int
    size: int
    auth: str
    upload_id: str | None = None
    complete: bool = False
    title: str = ""
    content: bytearray = field(default_factory=bytearray, repr=False)
    hashed: int = 0
    early: dict = field(default_factory=dict, repr=False)
    received: list = field(default_factory=list)
    digest: object = field(default_factory=hashlib.sha256)

    @property
    def sha256(self):
        return self.digest.hexdigest()


@dataclass
class Archive:
    aid: int
    bvid: str
    title: str
    ctime: int
    parts: list[Upload]
    fields: dict = field(default_factory=dict)
    polls_in_review: int = 0
    listings_hidden: int = 0
    reject_reason: str = ""
    duration: int = 4 * 3600

    @property
    def state(self):
        if self.polls_in_review:
            return IN_REVIEW
        if self.reject_reason:
            return REJECTED
        if self.fields.get("dtime", 0) > clock.now().timestamp():
            return SCHEDULED
        return PRIVATE if self.fields.get("is_only_self") else 0

    def shown(self):
        names = ("aid", "bvid", "title", "ctime", "state", "reject_reason", "duration")
        return {name: getattr(self, name) for name in names}


@dataclass
class Comment:
    rpid: int
    aid: int
    message: str
    root: int | None = None
    mid: int = MID

    def shown(self):
        content = {"message": html.escape(self.message)}
        return {"rpid": self.rpid, "mid": self.mid, "content": content}


@dataclass
class Season:
    """`episodes` are aids."""

    id: int
    section: int
    title: str
    episodes: list[int] = field(default_factory=list)


class Site:
    """A repeated write is accepted again, so that only the client can prevent duplicates.

    `review_polls` and `listing_delay` count requests; they and `reject_reason` apply to archives
    submitted from then on. `pinned` maps an aid to its comment.
    """

    def __init__(self):
        self.review_polls = 1
        self.listing_delay = 0
        self.reject_reason = ""
        self.chunk_size = 2**16
        self.keep_bytes = True
        self.mid = MID
        self.endpoint = ""
        self.archives, self.comments, self.uploads, self.covers = [], [], [], []
        self.pinned, self.collections = {}, {}
        self.writes = Counter()
        self._listed = []
        self._ids = count(2**40)
        self.expire_cookies()

    def expire_cookies(self):
        """Those written so far stop working, and `write_cookies` gives new ones."""
        self.cookies = {
            "SESSDATA": f"{secrets.token_hex(4)}%2C1799999999%2C{secrets.token_hex(3)}*c1",
            "bili_jct": secrets.token_hex(16),
            "DedeUserID": str(self.mid),
        }

    def write_cookies(self, path):
        cookies = [{"name": name, "value": value} for name, value in self.cookies.items()]
        path.write_text(json.dumps({"cookie_info": {"cookies": cookies}, "sso": []}))
        return path

    def add_collection(self, title):
        self.collections[title] = Season(next(self._ids), next(self._ids), title)
        return self.collections[title]

    def episodes(self, title):
        return self.collections[title].episodes

    def add_archive(self, title, created=None, parts=None, **rest):
        aid = next(self._ids)
        parts = parts or [Upload(f"n{aid}", next(self._ids), 0, "", complete=True)]
        ctime = int((created or clock.now()).timestamp())
        self.archives.append(Archive(aid, f"BV{aid % 10**10:010}", title, ctime, parts, **rest))
        return self.archives[-1]

    def add_comment(self, aid, message, root=None, mid=MID):
        self.comments.append(Comment(next(self._ids), aid, message, root, mid))
        return self.comments[-1]

    def nav(self, _):
        return {"isLogin": True, "mid": self.mid}

    def preupload(self, query):
        require(query["r"] == "upos" and query["profile"] == "ugcupos/bup" and query["name"])
        cid = next(self._ids)
        upload = Upload(f"n{cid}", cid, int(query["size"]), f"ak={secrets.token_hex(12)}")
        require(upload.size > 0)
        self.uploads.append(upload)
        return {
            "OK": 1,
            "auth": upload.auth,
            "biz_id": cid,
            "chunk_size": self.chunk_size,
            "endpoint": self.endpoint,
            "upos_uri": f"upos://ugc/{upload.filename}.mp4",
            "threads": 3,
        }

    def init(self, upload, query, _):
        require(query["output"] == "json" and not upload.hashed)
        upload.upload_id = secrets.token_hex(8)
        return {"OK": 1, "upload_id": upload.upload_id}

    def chunk(self, upload, query, body):
        require(query.pop("uploadId") == upload.upload_id and not upload.complete)
        index = int(query["chunk"])
        start = index * self.chunk_size
        end = min(start + self.chunk_size, upload.size)
        expected = {"chunk": index, "partNumber": index + 1, "chunks": self._chunks(upload)}
        expected |= {"start": start, "end": end, "size": end - start, "total": upload.size}
        require({name: int(value) for name, value in query.items()} == expected, "offsets")
        require(0 < len(body) == end - start, "length")
        upload.received.append(index)
        if index >= upload.hashed:
            upload.early[index] = body
        while piece := upload.early.pop(upload.hashed, None):
            upload.digest.update(piece)
            upload.content += piece if self.keep_bytes else b""
            upload.hashed += 1
        return "MULTIPART_PUT_SUCCESS"

    def complete(self, upload, query, body):
        require(query["uploadId"] == upload.upload_id and int(query["biz_id"]) == upload.cid)
        numbers = [part["partNumber"] for part in json.loads(body)["parts"] if part["eTag"]]
        require(upload.hashed == self._chunks(upload), "chunks are missing")
        require(numbers == list(range(1, upload.hashed + 1)))
        upload.complete = True
        return {"OK": 1}

    def cover(self, form):
        kind, _, encoded = form["cover"].partition(",")
        jpeg = base64.b64decode(encoded, validate=True)
        require(kind == "data:image/jpeg;base64" and jpeg.startswith(b"\xff\xd8"))
        self.covers.append(f"https://covers.invalid/{len(self.covers)}.jpg")
        return {"url": self.covers[-1]}

    def submit(self, body):
        tags = body["tag"].split(",")
        require(fits(body["title"], 80) and fits(body["desc"] or "-", 2000), "title or desc")
        require(len(set(tags)) == len(tags) <= 10 and all(fits(tag, 20) for tag in tags), "tag")
        require(body["tid"] > 0 and body["cover"] in self.covers, "tid or cover")
        require(body["copyright"] == 1 or (body["copyright"] == 2 and fits(body["source"], 200)))
        if "dtime" in body:
            require(4 * 3600 < body["dtime"] - clock.now().timestamp() <= 15 * 86400 + 1, "dtime")
        require(len(body["videos"]) <= 100, "too many parts", 21058)
        finished = {(each.filename, each.cid): each for each in self.uploads if each.complete}
        parts = [finished.pop((video["filename"], video["cid"])) for video in body["videos"]]
        require(parts and all(fits(video["title"], 80) for video in body["videos"]), "parts")
        for part, video in zip(parts, body["videos"], strict=True):
            part.title = video["title"]
        archive = self.add_archive(
            body["title"],
            parts=parts,
            fields={name: value for name, value in body.items() if name != "csrf"},
            polls_in_review=self.review_polls,
            listings_hidden=self.listing_delay,
            reject_reason=self.reject_reason,
        )
        return {"aid": archive.aid, "bvid": archive.bvid}

    def list_archives(self, query):
        require(query["status"] == "is_pubing,pubed,not_pubed")
        if query["pn"] == "1":
            self._listed = [each for each in self.archives if not each.listings_hidden]
            for each in self.archives:
                each.listings_hidden = max(each.listings_hidden - 1, 0)
        listed = sorted(self._listed, key=lambda each: (each.ctime, each.aid), reverse=True)
        rows = paged([{"Archive": each.shown()} for each in listed], query)
        return {"arc_audits": rows, "page": {"count": len(listed)}}

    def view(self, query):
        archive = self._archive(bvid=query["bvid"])
        videos = [{"cid": part.cid, "filename": part.filename} for part in archive.parts]
        shown = {"archive": archive.shown(), "videos": videos}
        archive.polls_in_review = max(archive.polls_in_review - 1, 0)
        return shown

    def comment(self, form):
        aid, root = self._area(form), int(form.get("root", 0)) or None
        require(fits(form["message"], 1000), "too long", 12025)
        if root:
            require(self._comment(aid, root).root is None and form["parent"] == form["root"])
        return {"rpid": self.add_comment(aid, form["message"], root, self.mid).rpid}

    def pin(self, form):
        comment = self._comment(self._area(form), int(form["rpid"]))
        require(form["action"] == "1")
        require(comment.root is None, "not a top-level comment", 12030)
        require(comment.aid not in self.pinned, "a comment is pinned already", 12029)
        self.pinned[comment.aid] = comment

    def list_comments(self, query):
        aid, root = self._area(query), int(query.get("root", 0)) or None
        require(int(query["ps"]) <= 20)
        top = None if root else self.pinned.get(aid)
        thread = [each for each in self.comments if (each.aid, each.root) == (aid, root)]
        rows = paged([each.shown() for each in reversed(thread) if each is not top], query)
        return {"replies": rows, "upper": {"top": top and top.shown()}}

    def list_seasons(self, query):
        seasons = [
            {
                "season": {"id": each.id, "title": each.title},
                "sections": {"sections": [{"id": each.section, "title": "正片"}]},
            }
            for each in self.collections.values()
        ]
        return {"seasons": paged(seasons, query), "total": len(seasons)}

    def section(self, query):
        episodes = [{"aid": aid} for aid in self._season(int(query["id"])).episodes]
        return {"section": {"id": int(query["id"])}, "episodes": episodes or None}

    def episode(self, body):
        season, (episode,) = self._season(body["sectionId"]), body["episodes"]
        archive = self._archive(aid=episode["aid"])
        require(archive.state in (0, PRIVATE, SCHEDULED), "not reviewed")
        require(episode["cid"] == archive.parts[0].cid and fits(episode["title"], 80))
        others = (each for each in self.collections.values() if each is not season)
        require(all(archive.aid not in each.episodes for each in others), "in a season", 20080)
        season.episodes.append(archive.aid)

    def _chunks(self, upload):
        return -(-upload.size // self.chunk_size)

    def _archive(self, aid=None, bvid=None):
        return one((a for a in self.archives if a.aid == aid or a.bvid == bvid), -404)

    def _comment(self, aid, rpid):
        return one((c for c in self.comments if (c.aid, c.rpid) == (aid, rpid)), 12006)

    def _season(self, section):
        return one((s for s in self.collections.values() if s.section == section), -404)

    def _area(self, fields):
        archive = self._archive(aid=int(fields["oid"]))
        require(fields["type"] == "1")
        require(archive.state == 0, "comments are closed", 12002)
        return archive.aid


def require(condition, message="bad request", code=-400):
    if not condition:
        raise Refusal(code, message)


def one(matches, code):
    found = next(matches, None)
    require(found, "no such thing", code)
    return found


def fits(text, limit):
    return bool(text.strip()) and len(text.encode("utf-16-le")) <= 2 * limit


def paged(rows, query):
    """Pages are shorter than was asked for, and null when empty."""
    size, number = min(int(query["ps"]), _LONGEST_PAGE), int(query["pn"])
    require(number >= 1)
    return rows[(number - 1) * size : number * size] or None
