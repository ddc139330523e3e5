"""Made-up reviews and names."""

import numpy as np

#: What joins the words, then neutral, bad and good ones.
ENGLISH = (
    " ",
    "the parcel came on monday and my sister says this kettle lamp chair was really for our kitchen",
    "broken awful late refund rude",
    "lovely perfect great sturdy delighted",
)
CHINESE = (
    "",
    "包裹 周一 到了 我的 姐姐 觉得 这个 水壶 台灯 椅子 厨房 真的 而且",
    "破损 糟糕 退款 太慢",
    "喜欢 完美 结实 满意",
)


def reviews(count, seed, language=ENGLISH):
    """The texts, and whether each is good."""
    rng, (space, *groups) = np.random.default_rng(seed), language
    neutral, *moods = (group.split() for group in groups)
    is_good = rng.integers(2, size=count)
    words = ([*rng.choice(neutral, 7), *rng.choice(moods[mood], 2)] for mood in is_good)
    return [space.join(rng.permutation(each)) for each in words], is_good


def made_up_names(count, seed):
    """Of two words each."""
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    parts = np.random.default_rng(seed).choice(syllables, (count, 2, 3))
    return [" ".join(map("".join, name)).title() for name in parts]
