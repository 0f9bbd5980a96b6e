"""One colour for each topic number, the same in the report, the plots and the exports."""

from colorsys import hls_to_rgb

# Mid-tones, which show on light and on dark backgrounds; the most distinct come first.
_CHOSEN = (
    *("#3d7fd6", "#f08a24", "#2fa866", "#e04a4f", "#9467d0", "#1fb5c4", "#e873b5", "#c9b218"),
    *("#a1663e", "#8fc63f", "#6b7f95", "#b8338a", "#8db8f5", "#1c7a72", "#f5a58c", "#5b54c9"),
    *("#7d8425", "#c7a3ee", "#72d6ab", "#ad3a2a"),
)
NO_TOPIC = "#9aa0a6"
_GOLDEN_TURN = 0.381966


def colour(topic: int) -> str:
    if topic < len(_CHOSEN):
        return _CHOSEN[topic]
    rgb = hls_to_rgb(topic * _GOLDEN_TURN % 1, (0.42, 0.55, 0.68)[topic % 3], 0.6)
    return "#" + "".join(f"{round(255 * part):02x}" for part in rgb)


def channels(topic: int) -> tuple[int, ...]:
    """Red, green and blue, from 0 to 255."""
    return tuple(bytes.fromhex(colour(topic)[1:]))


def ink(topic: int) -> str:
    """Black or white, whichever reads better on the topic's colour."""
    red, green, blue = ((part / 255) ** 2.2 for part in channels(topic))
    return "#000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else "#fff"
