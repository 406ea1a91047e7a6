"""The bodies that recorders post, after BililiveRecorder's manual and blrec's event models."""

import uuid


def bililive_event(event, second, file=None, **data):
    at = f"2026-12-24T21:{second // 60:02}:{second % 60:02}.4960899+08:00"
    room = {"RoomId": 123, "ShortId": 0, "Name": "Miku", "Title": "歌回"}
    state = {"Recording": True, "Streaming": True, "DanmakuConnected": True}
    of_file = {"RelativePath": file, "FileOpenTime": at} if file else {}
    return {
        "EventType": event,
        "EventTimestamp": at,
        "EventId": str(uuid.uuid4()),
        "EventData": room | state | of_file | data,
    }


def blrec_event(event, second, path=None):
    of_room = {
        "user_info": {"name": "Miku", "uid": 1},
        "room_info": {"uid": 1, "room_id": 123, "short_room_id": 0, "title": "歌回"},
    }
    return {
        "id": str(uuid.uuid1()),
        "date": f"2026-12-24 21:00:{second:02}.123456+08:00",
        "type": event,
        "data": {"room_id": 123, "path": str(path)} if path else of_room,
    }
