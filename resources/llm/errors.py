"""Sorting a provider's errors by what should happen next."""

import re
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from resources import clock
from resources.backoff import LONGEST_SECONDS
from resources.errors import ErrorKind
from resources.text import excerpt

# An empty account or a spending cap. These are narrow, since real rate limits also speak of
# quotas, plans and billing.
_BILLING_CODE = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit_exceeded"  # OpenAI
    r"|organization_usage_limit_exceeded|billing_not_active|billing_hard_limit"
    r"|exceeded_current_quota_error"  # Kimi
    r"|\b(1113|1309)\b"  # Zhipu
    r"|billing_error|enforced_spend_limit_reached"  # Anthropic
    r"|blocked_api_access"  # Groq
    r"|Arrearage|paidBillOverdue|BudgetLimitExceeded|FreeTierOnly"  # Alibaba
    r"|AccountOverdueError"  # Volcengine
    r"|insufficient_user_quota"  # Resellers' gateways
)
_BILLING_MESSAGE = re.compile(
    r"prepayment credits are depleted|exceeded its (monthly )?spending cap"  # Gemini
    r"|credit balance is too low|reached your specified (workspace )?API usage limits"  # Anthropic
    r"|^key limit exceeded|budget limit exceeded"  # OpenRouter
    r"|account is in good standing|free allocated quota exceeded"  # Alibaba
    r"|used all available credits|doesn't have any credits"  # xAI
    r"|insufficient (account )?balance|balance is insufficient|in arrears|余额不足|欠费",
    re.I,
)
# Alibaba gives its limit on tokens per minute the code that OpenAI gives an empty account.
_ONLY_A_RATE_LIMIT = re.compile(r"#token[-_]limit|please increase your quota limit")
# Without its link it has OpenAI's words too, but also a UUID for the request, which OpenAI's lacks.
_EXCEEDED_QUOTA = re.compile(r"You exceeded your current quota(?!.*openai\.com)")
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_BAD_KEY = re.compile(r"api[ _]key[ _](not valid|invalid|expired)|invalid[ _]api[ _]key", re.I)
_BAD_MODEL = re.compile(r"model_not_found|model not exist|not a valid model", re.I)
_MODERATION = re.compile(r"moderation|flagged|content[_ ]policy|content_filter", re.I)
_TOO_LARGE = re.compile(r"request too large|context[_ ](length|size)", re.I)
_TITLE = re.compile(r"<title>([^<]*)", re.I)
_DURATION = re.compile(r"(\d+(?:\.\d+)?)(ms|s|m|h|d)")
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST_BELIEVED_SECONDS = 366 * 86400
# A failing provider's Retry-After is capped at this.
_LONGEST_RETRY_SECONDS = 300.0


class ModelError(Exception):
    """A failed call. `reason` is a bare code, `wait` the seconds that the provider asked for.

    `detail` is the provider's own answer, for a page that gives its own advice.
    """

    def __init__(
        self,
        kind: ErrorKind,
        reason: str,
        message: str,
        *,
        wait: float | None = None,
        maybe_billed: bool = False,
        detail: str | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.reason = reason
        self.wait = wait
        self.maybe_billed = maybe_billed
        self.detail = detail or message


class CallAborted(Exception):
    """The caller stopped waiting."""


def classify(status: int, headers: Mapping[str, str], body: object) -> ModelError:
    """Sort an error reply. With status 200, the code inside the body decides."""
    details = _details(body)
    codes = " ".join(str(details.get(key, "")) for key in ("code", "type", "status"))
    if isinstance(more := details.get("details"), dict):
        codes += f" {more.get('error_code', '')}"
    said = excerpt(str(details.get("message") or "no explanation"))
    if status == 200:
        code = str(details.get("code", ""))
        status = int(code) if re.fullmatch(r"[45]\d\d", code) else _status_by_name(codes, said)
    wait = _wait(headers, details)

    def error(kind: ErrorKind, reason: str, what: str, advice: str = "") -> ModelError:
        detail = f"HTTP {status}: {said}"
        return ModelError(kind, reason, f"{what} ({detail}).{advice}", wait=wait, detail=detail)

    if 300 <= status < 400:
        what = f"The provider redirects to {excerpt(headers.get('location', 'another address'))}"
        return error(ErrorKind.FATAL, "redirected", what, " Correct OPENAI_BASE_URL.")
    if _has_no_credit(status, codes, said, wait) and not _is_alibabas_limit(status, body, said):
        return error(ErrorKind.NO_CREDIT, "platform_quota_exhausted", "The account has no credit")
    # One request that is over a per-minute cap looks like a rate limit, but waiting cannot help.
    if status == 413 or (status in (400, 429) and _TOO_LARGE.search(f"{codes} {said}")):
        advice = " Lower BACKLINE_MAX_TOKENS, or use a model with more room."
        return error(ErrorKind.REJECTED, "request_too_large", "The request is too large", advice)
    if status in (402, 429):
        if wait is not None and wait > LONGEST_SECONDS:
            return error(ErrorKind.USAGE_LIMIT, "usage_limit", "The account's quota is used up")
        return error(ErrorKind.RATE_LIMIT, "rate_limited", "The provider limits the rate of calls")
    if status < 500 and _MODERATION.search(f"{codes} {said}"):
        return error(ErrorKind.REJECTED, "refused", "The provider's filter refused the text")
    if status in (401, 403) or _BAD_KEY.search(f"{codes} {said}"):
        advice = " Check OPENAI_API_KEY."
        return error(ErrorKind.FATAL, "key_refused", "The provider refused the key", advice)
    if status in (404, 405) or _BAD_MODEL.search(f"{codes} {said}"):
        advice = " Check BACKLINE_MODEL and OPENAI_BASE_URL, which often ends in /v1."
        return error(ErrorKind.FATAL, "model_not_found", "The model was not found", advice)
    if status >= 500 or status in (408, 409) or "json_validate_failed" in codes:
        wait = wait and min(wait, _LONGEST_RETRY_SECONDS)
        return error(ErrorKind.TRANSIENT, "provider_error", "The provider failed")
    return error(ErrorKind.REJECTED, "request_rejected", "The provider rejected the request")


def says_no_credit(message: str) -> bool:
    """Whether an error's message is one that providers give an empty account."""
    return bool(_BILLING_MESSAGE.search(message))


def _has_no_credit(status: int, codes: str, said: str, wait: float | None) -> bool:
    if status < 500 and says_no_credit(said):
        return True
    if _BILLING_CODE.search(codes):
        return not _ONLY_A_RATE_LIMIT.search(said)
    # With a wait, it is OpenRouter holding credit for calls in flight.
    return status == 402 and wait is None


def _is_alibabas_limit(status: int, body: object, said: str) -> bool:
    details = _details(body)
    request_id = (isinstance(body, dict) and body.get("request_id")) or details.get("id")
    is_openais_error = status == 429 and details.get("code") == "insufficient_quota"
    return bool(is_openais_error and _EXCEEDED_QUOTA.match(said) and _UUID.match(str(request_id)))


def _details(body: object) -> Mapping[str, object]:
    """Unwrap the error object, which may be inside `error`, a list, both or neither."""
    while True:
        if isinstance(body, list) and body:
            body = body[0]
        elif isinstance(body, dict) and body.get("error"):
            body = body["error"]
        elif isinstance(body, dict) and body.get("base_resp"):  # MiniMax
            body = body["base_resp"]
        elif isinstance(body, dict):
            return {"message": body.get("detail") or body.get("status_msg"), **body}
        elif isinstance(body, str) and (title := _TITLE.search(body)):
            return {"message": title[1]}  # A gateway's error page.
        else:
            return {"message": body}


def _status_by_name(codes: str, said: str) -> int:
    if says_no_credit(said):
        return 402
    if "rate_limit" in codes or "RESOURCE_EXHAUSTED" in codes:
        return 429
    if "invalid_request" in codes or _MODERATION.search(codes):
        return 400
    return 502


def _wait(headers: Mapping[str, str], details: Mapping[str, object]) -> float | None:
    spent = [
        _duration(headers.get(f"x-ratelimit-reset-{unit}", ""))
        for unit in ("requests", "tokens")
        if headers.get(f"x-ratelimit-remaining-{unit}") == "0"
    ]
    gemini = re.search(r"retryDelay\W+([\d.]+s)", str(details.get("details", "")))
    for seconds in (
        _duration(f"{headers.get('retry-after-ms')}ms"),
        _retry_after(headers.get("retry-after", "")),
        max(filter(None, spent), default=None),
        _duration(gemini[1]) if gemini else None,
    ):
        if seconds is not None:
            return min(seconds, _LONGEST_BELIEVED_SECONDS)
    return None


def _retry_after(value: str) -> float | None:
    try:
        return max((parsedate_to_datetime(value) - clock.now()).total_seconds(), 0.0)
    except (ValueError, TypeError, OverflowError):
        return _duration(f"{value.strip()}s")


def _duration(text: str) -> float | None:
    """Parse a duration such as `6m0s` or `250ms` into seconds."""
    if not text or _DURATION.sub("", text):
        return None
    return sum(float(count) * _UNIT_SECONDS[unit] for count, unit in _DURATION.findall(text))
