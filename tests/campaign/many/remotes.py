"""The model, the speech endpoint and Bilibili, which all items share."""

import json
import os
import re
import time
from collections import Counter, defaultdict

from tests.support.fakes import scripted_agents, whisper_server
from tests.support.fakes.bilibili_server import WRITES, BilibiliServer
from tests.support.fakes.model_server import KEY, ModelServer, Response

MARK = re.compile(r"mark\d{4}")
_CALL_SECONDS = 0.3
# Fewer than a step's attempts, so that no item may fail of them.
_MOST_SPOILED = 3


class Remotes:
    """`spoil(name, what)` says whether a request meets that fault. `paid` is by an item's mark."""

    def __init__(self, folder, ending):
        self.spoil = lambda name, what: False
        self.paid = defaultdict(Counter)
        self._spoiled = Counter()
        model = ending.enter_context(ModelServer())
        scripted_agents.ScriptedAgents(model)
        self._agents, model.script = model.script, self._answer
        speech = ending.enter_context(whisper_server.WhisperServer())
        speech.drops = lambda: self.spoil("lost", "speech")
        self.site = site = ending.enter_context(BilibiliServer())
        site.chunk_size, site.review_polls = 2**22, 0
        site.add_collection("Streams")
        site.add_collection("Songs")
        site.before = lambda name: name in WRITES and self.spoil("dropped", "site") and "drop"
        site.after_write = lambda name: self.spoil("lost", "site") and "drop"
        options = {"collection_a": "Streams", "collection_b": "Songs", "part_pause_seconds": 5}
        os.environ.update(
            OPENAI_BASE_URL=model.url,
            OPENAI_API_KEY=KEY,
            BACKLINE_MODEL="test",
            BACKLINE_WHISPER_URL=speech.url,
            BACKLINE_WHISPER_KEY=whisper_server.KEY,
            BACKLINE_BILIBILI_URL=site.url,
            BACKLINE_BILIBILI_COOKIES=str(site.write_cookies(folder / "cookies.json")),
            BACKLINE_BILIBILI=json.dumps(options),
        )

    def _answer(self, request):
        text = scripted_agents.text_of(request)
        mark = found[0] if (found := MARK.search(text)) else None
        is_agent = scripted_agents.GOAL in text
        question = scripted_agents.schema_name(request) if is_agent else request.line

        def meets(fault):
            is_met = self._spoiled[mark, question] < _MOST_SPOILED and self.spoil(fault, "model")
            self._spoiled[mark, question] += is_met
            return is_met

        if meets("dropped"):
            return Response(drop=True)
        self.paid[mark][question] += 1
        time.sleep(_CALL_SECONDS)
        if meets("lost"):
            return Response(drop=True)
        return self._agents(request) if is_agent else None
