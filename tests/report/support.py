import html
import re

import numpy as np
import pandas as pd

from warm_snorkel import SoftLabelingFunction, WARMLabelModel
from warm_snorkel.report import report_html


def patients(count=300, share_ill=0.5):
    generator = np.random.default_rng(0)
    ill = pd.Series((generator.random(count) < share_ill).astype(int))
    table = pd.DataFrame({name: generator.normal(50 + 25 * ill, 8).round(1) for name in "abcd"})
    return table, ill


def above(name, column, limit, yes=1, no=0):
    return SoftLabelingFunction(
        name, lambda x, limit: yes if x[column] > limit else no, params={"limit": limit}
    )


def taught(lfs, table, answers, **settings):
    model = WARMLabelModel(lfs=lfs, **settings)
    model.fit(table)
    model.teach(answers)
    return model


def sentences_of(model, **options):
    """Each rule's sentence as plain text, in the rules' order; "" for a rule with none."""
    cards = re.findall(r'id="rule-(\d+)"(.*?)</section>', report_html(model, **options), flags=re.DOTALL)
    found = {int(at): "".join(re.findall('<p class="sentence">(.*?)</p>', card)) for at, card in cards}
    return [html.unescape(re.sub("<[^>]+>", "", found[at])) for at in sorted(found)]
