"""What a person asks for. It gives the flags, the form and the Launchpad config."""

from pipelines.core.request import Request, field


class HaikuRequest(Request):
    topic: str = field("What the haiku is about.")
    model: str | None = field("The provider's model.", None)
