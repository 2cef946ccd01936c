"""Find spam among YouTube comments, by the steps of Snorkel's spam tutorial: rules, labels, a classifier.

    python examples/spam_tutorial.py [COMMENTS]

COMMENTS is the YouTube Spam Collection (Alberto and Lochter, UCI Machine Learning Repository): its folder
of CSV files, or one CSV file with the columns `text` and `label`. Without it, comments are generated.
"""

import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from snorkel.labeling import LabelingFunction, PandasLFApplier, filter_unlabeled_dataframe
from snorkel.labeling.model import LabelModel
from snorkel.preprocess import preprocessor

from warm_snorkel import WARMLabelModel, soft_labeling_function

ABSTAIN, HAM, SPAM = -1, 0, 1


# 1. Rules. Snorkel's own kind work as they are.
def matching(name, pattern, vote):
    return LabelingFunction(name, lambda x: vote if re.search(pattern, x.text, re.IGNORECASE) else ABSTAIN)


# A number that was guessed becomes a parameter, which the answers refine.
@soft_labeling_function(params={"words": 5})
def terse(x, words):
    return HAM if len(x.text.split()) < words else ABSTAIN


PRAISE = {"love": 0.5, "good": 0.7, "nice": 0.6, "great": 0.8, "best": 1, "awesome": 1, "bad": -0.7}


@preprocessor()
def sentiment(x):
    """A crude score from -1 to 1. TextBlob, or any other model, would go here."""
    scores = [PRAISE[word] for word in re.findall(r"\w+", x.text.lower()) if word in PRAISE]
    x.polarity = sum(scores) / max(len(scores), 1)
    return x


@soft_labeling_function(params={"polarity": 0.4}, pre=[sentiment])
def cheerful(x, polarity):
    return HAM if x.polarity > polarity else ABSTAIN


lfs = [
    matching("self_promotion", r"\bmy\b", SPAM),
    matching("wants_subscribers", r"subscribe", SPAM),
    matching("link", r"http", SPAM),
    matching("pleading", r"please|plz", SPAM),
    matching("check_it_out", r"check.*out", SPAM),
    matching("about_the_song", r"song", HAM),
    terse,
    cheerful,
]


# 2. Labels. Each way gives the rows to train on, and their labels.
def by_snorkel(train, lfs, seed=0):
    L = PandasLFApplier(lfs).apply(train, progress_bar=False)
    model = LabelModel(verbose=False)
    model.fit(L, n_epochs=500, seed=seed, progress_bar=False)
    rows, probabilities = filter_unlabeled_dataframe(train, model.predict_proba(L), L)
    return rows, probabilities.argmax(axis=1)


def by_warm(train, lfs, gold, answers, features=("text",)):
    model = WARMLabelModel(lfs=lfs, features=features)
    model.fit(train, progress_bar=False)
    for _ in range(answers):
        (row,) = model.query(1)
        model.teach({row: gold[row]})  # an expert would answer here, in `model.annotate()` or `warm ask`
    return model.training_set()


# 3. A classifier, which needs no rules once it is trained.
def trained(rows, labels):
    words = CountVectorizer(ngram_range=(1, 2))
    return make_pipeline(words, LogisticRegression(C=10)).fit(rows.text, labels)


def read_comments(path):
    files = sorted(Path(path).glob("*.csv")) or [path]
    comments = pd.concat([pd.read_csv(file, keep_default_na=False) for file in files], ignore_index=True)
    comments = comments.rename(columns={"CONTENT": "text", "CLASS": "label"})
    return comments[["text"]], comments["label"]


def generated_comments(count=1_500):
    random = np.random.default_rng(0)
    phrases = [
        "love this song|best video ever|who is still listening|my favourite part is the chorus|what a voice"
        "|this takes me back|two billion views|please come on tour|that dance is great|still on repeat",
        "check out my channel|subscribe for daily clips|http://example.com/win|please share this page"
        "|earn money from home|free gift cards|visit our shop|we make great covers|follow me|new mixtape",
        "hey everyone|wow|hello from the night shift|so true|just saying|thanks",
    ]
    ham, spam, neutral = (each.split("|") for each in phrases)
    gold = pd.Series(random.integers(2, size=count))
    texts = [
        " ".join([*random.choice(neutral, random.integers(2)), *random.choice(own, random.integers(1, 4))])
        for own in gold.map({HAM: ham, SPAM: spam})
    ]
    return pd.DataFrame({"text": texts}), gold


if __name__ == "__main__":
    comments, gold = read_comments(sys.argv[1]) if sys.argv[1:] else generated_comments()
    train, test = train_test_split(comments, test_size=0.25, random_state=0)
    before, unaided, after = (
        trained(*labelled).score(test.text, gold[test.index])
        for labelled in (by_snorkel(train, lfs), by_warm(train, lfs, gold, 0), by_warm(train, lfs, gold, 30))
    )
    print(f"A classifier's accuracy on {len(test)} held-out comments, when it is trained on the labels of:")
    print(f"  Snorkel                           {before:.1%}")
    print(f"  WARM, with no answers             {unaided:.1%}")
    print(f"  WARM, after 30 simulated answers  {after:.1%}")
