"""The roles that a manifest's columns can have."""

LABEL_ROLES = ("labels", "arousal", "valence", "arousal_raters", "valence_raters", "phones")
INPUT_ROLES = (
    *("accel", "video", "boxes", "audio", "ecg", "eda"),
    *("landmarks", "trajectories", "features"),
)


def is_role(name: str) -> bool:
    return name in LABEL_ROLES + INPUT_ROLES or name.startswith("features_")


def is_label_role(name: str) -> bool:
    return name in LABEL_ROLES
