"""A Snorkel user who only swaps the class name: the contract is kept, and Snorkel's known faults are not."""

import numpy as np
import pandas as pd
import pytest
import torch
from snorkel.labeling import LabelingFunction, LFAnalysis, PandasLFApplier
from snorkel.labeling.model import LabelModel
from snorkel.synthetic.synthetic_data import generate_simple_label_matrix
from snorkel.utils import probs_to_preds

from tests.model.clinic import fitted, noisy_votes
from warm_snorkel import RuleError, SoftLabelingFunction, WARMLabelModel
from warm_snorkel.utils.concurrency.random_state import global_generators_restored


def fit(L, classes=2, method="bayes", **options):
    model = WARMLabelModel(cardinality=classes, verbose=False, method=method)
    assert model.fit(L_train=L, **options) is None
    return model


def accuracy(model, L, gold):
    return np.mean(model.predict(L, tie_break_policy="random") == gold)


class TestContract:
    def test_results_have_snorkels_shapes_and_types(self, method):
        L, gold = noisy_votes([0.9, 0.8, 0.7, 0.7], n=300, classes=3, coverage=0.7)
        ours, theirs = fit(L, 3, method), LabelModel(3, verbose=False)
        with global_generators_restored():
            theirs.fit(L, progress_bar=False)
        assert isinstance(ours, LabelModel)
        for call in (
            lambda m: m.predict(L=L),
            lambda m: m.predict(L, return_probs=True)[1],
            lambda m: m.predict_proba(L=L),
            lambda m: m.get_weights(),
            lambda m: m.get_conditional_probs(),
        ):
            assert (call(ours).shape, call(ours).dtype) == (call(theirs).shape, call(theirs).dtype)
        np.testing.assert_allclose(ours.get_conditional_probs().sum(axis=1), 1, atol=1e-4)
        assert ours.score(L=L, Y=gold, metrics=["f1_macro", "coverage"]).keys() == {"f1_macro", "coverage"}
        assert len(LFAnalysis(L).lf_summary(est_weights=ours.get_weights())) == 4

    @pytest.mark.parametrize(
        "form", [lambda L: L.astype(float), np.ndarray.tolist, torch.tensor, np.asfortranarray]
    )
    def test_a_matrix_may_come_in_any_form(self, form):
        L, _ = noisy_votes([0.9, 0.8, 0.7], n=100, coverage=0.7)
        assert (fit(form(L)).predict_proba(form(L)) == fit(L).predict_proba(L)).all()

    def test_lone_votes_decide_and_silence_gets_the_prior(self, method):
        L = np.array([[1, -1, -1, -1], [-1, 0, -1, -1], [-1, -1, 0, -1], [-1, -1, -1, 1], [-1] * 4])
        assert fit(L, method=method).predict(L).tolist() == [1, 0, 0, 1, -1]
        np.testing.assert_allclose(fit(L, class_balance=[0.8, 0.2]).predict_proba(L)[-1], [0.8, 0.2])
        np.testing.assert_allclose(
            fit(L, Y_dev=np.array([0, 1, 1, 1, -1])).predict_proba(L)[-1], [0.25, 0.75]
        )

    @pytest.mark.parametrize("policy", ["abstain", "random", "true-random"])
    def test_ties_are_broken_as_snorkel_breaks_them(self, policy):
        L, _ = noisy_votes([0.7] * 3, n=200, classes=3, coverage=0.3)
        model = fit(L, 3)
        with global_generators_restored():
            expected = probs_to_preds(model.predict_proba(L), policy)
        with global_generators_restored():
            assert (model.predict(L, tie_break_policy=policy) == expected).all()

    def test_score_leaves_out_abstentions_and_says_so(self, caplog):
        L = np.array([[0, 0, 0], [1, 1, 1], [1, 1, 1], [-1, -1, -1]])
        scores = fit(L).score(L, pd.Series([0, 1, 0, 1], list("abcd")), ["accuracy", "coverage"])
        assert scores == {"accuracy": 2 / 3, "coverage": 3 / 4}
        assert "non-abstain" in caplog.text

    def test_an_override_of_predict_proba_reaches_predict_and_score(self):
        class Contrary(WARMLabelModel):
            def predict_proba(self, L):
                return 1 - super().predict_proba(L)

        L, model = np.array([[0, 0, 0], [1, 1, 1]]), Contrary()
        model.fit(L)
        assert model.predict(L).tolist() == [1, 0] and model.score(L, [0, 1]) == {"accuracy": 0}

    def test_weights_are_accuracies(self):
        accuracies = [0.92, 0.85, 0.75, 0.65, 0.58]
        L, _ = noisy_votes(accuracies, n=5_000, coverage=0.8)
        np.testing.assert_allclose(fit(L).get_weights(), accuracies, atol=0.04)

    def test_conditional_probabilities_are_recovered(self):
        with global_generators_restored():
            np.random.seed(7)
            table, _, L = generate_simple_label_matrix(8_000, 8, 2)
        assert abs(fit(L).get_conditional_probs() - table).mean() < 0.015

    def test_a_rule_can_be_learned_as_worse_than_chance(self):
        L, _ = noisy_votes([0.85] * 5 + [0.0], coverage=0.5)
        model = fit(L)
        assert model.get_weights()[-1] < 0.2
        assert model.predict([[-1] * 5 + [1]]).tolist() == [0]

    def test_each_fit_starts_afresh(self, method):
        L, _ = noisy_votes([0.9, 0.8, 0.7], n=100)
        model = fit(noisy_votes([0.6] * 5, n=50)[0], method=method, class_balance=[0.9, 0.1])
        model.fit(L)
        assert (model.predict_proba(L) == fit(L, method=method).predict_proba(L)).all()

    def test_a_matrix_of_the_wrong_width_does_no_harm(self):
        model = fit(noisy_votes([0.9, 0.8, 0.7], n=100)[0])
        with pytest.raises(ValueError, match="2 columns"):
            model.predict_proba(np.zeros((4, 2)))
        assert model.get_weights().shape == (3,)


class TestOptions:
    L = noisy_votes([0.9, 0.8, 0.7], n=60, coverage=0.6)[0]

    @pytest.mark.parametrize(
        "options",
        [
            {"optimizer": "adam", "lr": 0.1, "l2": 0.1},
            {"optimizer": "adamax", "log_freq": 1},
            {"optimizer_config": {"sgd_config": {"momentum": 0.5}}},
            {"lr_scheduler": "linear", "lr_scheduler_config": {"warmup_steps": 2, "warmup_unit": "epochs"}},
            {"lr_scheduler": "exponential"},
            {"lr_scheduler": "step"},
        ],
    )
    def test_optimiser_settings_matter_only_to_the_papers_method(self, method, options):
        given, default = fit(self.L, method=method, n_epochs=9, **options), fit(self.L, method=method)
        assert np.array_equal(given.predict_proba(self.L), default.predict_proba(self.L)) == (
            method == "bayes"
        )

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"optimizer": "lbfgs"}, "Unrecognized optimizer option"),
            ({"lr_scheduler": "cosine"}, "Unrecognized lr scheduler option"),
            ({"optimizer_config": {"sgd_config": {"speed": 1}}}, "speed"),
            ({"lr_scheduler_config": {"warmup_steps": 1, "warmup_unit": "days"}}, "warmup_unit"),
            ({"n_epochs": "many"}, "n_epochs"),
            ({"lr": -1}, "lr"),
            ({"mu_eps": 0.7}, "mu_eps"),
            ({"prec_init": [0.7, 0.7]}, "prec_init must have shape 3"),
            ({"prec_init": 70}, "between 0 and 1"),
            ({"class_balance": [1.0, 0.0]}, "prior is 0"),
            ({"class_balance": [0.2, 0.3, 0.5]}, "3 entries"),
            ({"class_balance": {1: 0.5, 2: 0.5}}, "read by its index"),
            ({"Y_dev": [0, 1, 2]}, "Y_dev has 3 class"),
        ],
    )
    def test_bad_options_raise_what_snorkel_raises(self, options, message):
        with pytest.raises(ValueError, match=message):
            fit(self.L, **options)

    def test_other_errors_keep_snorkels_types(self):
        with pytest.raises(TypeError, match="prec_init is of type"):
            fit(self.L, prec_init="high")
        with pytest.raises(TypeError):
            WARMLabelModel(colour="red")
        with pytest.raises(ValueError, match="L_train has cardinality 3, cardinality=2"):
            fit(self.L + 1)

    def test_prec_init_settles_what_the_votes_cannot(self):
        L = np.array([[0, 1], [1, 0]])
        assert fit(L, prec_init=[0.9, 0.6]).predict(L).tolist() == [0, 1]
        assert fit(L, prec_init=np.array([0.6, 0.9])).predict(L).tolist() == [1, 0]

    def test_mu_eps_is_the_floor_of_conditional_probabilities(self, method):
        table = fit(np.zeros((5, 3)), method=method, mu_eps=0.02).get_conditional_probs()
        assert table[:, 1:].min() == pytest.approx(0.02)

    def test_the_seed_of_fit_overrides_the_constructors(self):
        def questions(own, **options):
            model = WARMLabelModel(acquisition="random", seed=own)
            model.fit(self.L, **options)
            return model.query(5)

        assert questions(1, seed=2) == questions(2) != questions(1)


class TestReportedFaults:
    """Global generators, saving and the order of rows are tested with the loop and the file."""

    def test_a_probability_is_kept_or_refused_but_never_truncated(self):
        df = pd.DataFrame({"p": [0.95, 0.6, 0.1]})
        model = fitted(df, lfs=[SoftLabelingFunction("score", lambda x: x.p, label=1)])
        sure, unsure, against = model.predict_proba(df)[:, 1]
        assert sure > unsure > 0.5 >= against
        for kind in (LabelingFunction, SoftLabelingFunction):
            with pytest.raises(RuleError, match=r"'score'.*label="):
                fitted(df, lfs=[kind("score", lambda x: x.p)])

    def test_copies_change_nothing_and_near_copies_little(self):
        L, gold = noisy_votes([0.85] * 5 + [0.6])
        copied = L[:, [0, 1, 2, 3, 4, 5, 5, 5]]
        np.testing.assert_allclose(fit(copied).predict_proba(copied), fit(L).predict_proba(L), atol=1e-6)
        copied[:, 6:] ^= np.random.default_rng(0).random((len(L), 2)) < 0.03
        assert accuracy(fit(copied), copied, gold) > accuracy(fit(L), L, gold) - 0.01 > 0.94

    def test_copies_change_nothing_after_answers_either(self):
        L, gold = noisy_votes([0.85] * 5 + [0.6])
        copied = L[:, [0, 1, 2, 3, 4, 5, 5, 5]]
        plain, tripled = fit(L), fit(copied)
        for model in (plain, tripled):
            model.teach(dict(enumerate(gold[:20])))
        np.testing.assert_allclose(tripled.predict_proba(copied), plain.predict_proba(L), atol=1e-3)

    def test_agreeing_votes_with_no_dissent_stand(self):
        random = np.random.default_rng(0)
        hidden = random.random((3_000, 1))
        L = np.where(hidden + random.normal(0, 0.1, (3_000, 7)) < 0.85, 0, -1)
        L[:, 5:] = np.where(hidden + random.normal(0, 0.1, (3_000, 2)) > 0.9, 1, L[:, 5:])
        labels = fit(L).predict(L)
        for voted in (0, 1):
            agreed = ((voted == L).sum(axis=1) >= 2) & ~(1 - voted == L).any(axis=1)
            assert agreed.any() and (labels[agreed] == voted).all()

    @pytest.mark.parametrize("count", [120, 400])
    def test_many_dense_rules_give_finite_probabilities(self, method, count):
        L, gold = noisy_votes([0.8] * count, n=300)
        model = fit(L, method=method)
        np.testing.assert_allclose(model.predict_proba(L).sum(axis=1), 1)
        assert accuracy(model, L, gold) == 1

    def test_sparse_votes_converge_to_one_fit_for_every_seed(self):
        L, _ = noisy_votes([0.8] * 10, n=20_000, coverage=0.15)
        assert (fit(L, seed=1).get_weights() == fit(L, seed=2).get_weights()).all()
        np.testing.assert_allclose(fit(L).get_weights(), 0.8, atol=0.05)

    def test_a_rule_that_never_votes_has_no_influence(self, method):
        L, _ = noisy_votes([0.9, 0.8, 0.7], n=300, coverage=0.7)
        padded = np.column_stack([L, np.full(len(L), -1)])
        model = fit(padded, method=method)
        assert model.get_weights()[-1] == 1e-6 and model.rule_summary().coverage.iloc[-1] == 0
        padded[:, -1] = 1
        np.testing.assert_allclose(model.predict_proba(padded), fit(L, method=method).predict_proba(L))

    def test_class_balance_is_normalised(self, method):
        L, _ = noisy_votes([0.9, 0.8, 0.7], n=100, coverage=0.7)
        counts, shares = (fit(L, method=method, class_balance=each) for each in ([3, 1], [0.75, 0.25]))
        assert (counts.predict_proba(L) == shares.predict_proba(L)).all()

    def test_first_answers_of_one_class_give_a_sensible_model(self, method):
        L, gold = noisy_votes([0.85] * 5, n=500)
        assert accuracy(fit(L, method=method, Y_dev=np.ones(3, int)), L, gold) > 0.9
        model = fit(L, method=method)
        model.teach(dict.fromkeys(np.flatnonzero(gold)[:5], 1))
        assert accuracy(model, L, gold) > 0.9


def test_a_branch_that_fails_only_once_refined_abstains_under_snorkels_applier():
    def body(x, age):
        return 0 if x.age < age else {"stable": 1}[x.note]

    df = pd.DataFrame({"age": np.arange(20.0, 80), "note": "stable"})
    df.loc[df["age"] == 55, "note"] = "unknown"
    model = WARMLabelModel(lfs=[SoftLabelingFunction("old", body, params={"age": 60})])
    model.fit(df)
    model.teach((df["age"] >= 45).astype(int))
    applier = PandasLFApplier(model.lfs)
    votes = applier.apply(df, progress_bar=False)
    assert df["age"][votes[:, 0] == -1].tolist() == [55]
    np.testing.assert_array_equal(votes, model.votes(df))
    with pytest.raises(KeyError, match="unknown"):  # this row breaks the rule as written too
        applier.apply(pd.DataFrame({"age": [70.0], "note": "unknown"}), progress_bar=False)
