"""The pairs of QoS label and priority that Koordinator's own validating webhook refuses."""

from webhook.model import names

_BANDS = {
    "koord-prod": range(9000, 10000),
    "koord-mid": range(7000, 8000),
    "koord-batch": range(5000, 6000),
    "koord-free": range(3000, 4000),
}
_BANDS_FOR_QOS = {"BE": ("koord-mid", "koord-batch", "koord-free"), "LSR": ("koord-prod",)}


def koordinator_objection(qos: str, tier_label: str | None, priority: int) -> str:
    """Why it would refuse such a pod, or "". Its tier label, if there is one, decides the band alone."""
    allowed = _BANDS_FOR_QOS.get(qos)
    if allowed is None or tier_label in allowed:
        return ""
    problem = f"Koordinator refuses a pod labelled {names.QOS}={qos}"
    if tier_label is not None:
        return f"{problem} unless its label {names.KOORDINATOR_TIER} is {' or '.join(allowed)}"
    if any(priority in _BANDS[name] for name in allowed):
        return ""
    bands = " or ".join(f"{_BANDS[name][0]}-{_BANDS[name][-1]}" for name in allowed)
    return f"{problem} at priority {priority}: it needs {bands}"
