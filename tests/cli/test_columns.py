"""Which columns are features, and what the report says where that is in doubt."""

import numpy as np
import pytest

QUICK = "--json", "--metric", "euclidean", "--scaling", "zscore"


def columns(**by_name):
    return [list(by_name), *zip(*by_name.values(), strict=True)]


@pytest.fixture
def noise(rng):
    """Rows sorted by a label that their values say nothing about."""
    return {"a": rng.normal(size=200), "b": rng.normal(size=200), "label": np.repeat(["no", "yes"], 100)}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("hour", np.arange(96) % 24),
        ("year", np.arange(1950, 2020)),
        ("Week number", np.arange(1, 53)),
        ("Level", np.arange(1, 41)),
        ("heat index", np.arange(70, 120)),
        ("atomic number", np.arange(1, 93)),
    ],
)
def test_a_measurement_that_rises_by_one_is_used(nearwood, write, rng, name, values):
    table = write("a.csv", columns(**{name: values, "y": 10 * values + rng.normal(size=len(values))}))
    report = nearwood("regress", table, *QUICK).json
    assert report["columns"] == {name: "number"} and report["score"] > 0.95


@pytest.mark.parametrize(
    "name",
    ["", "Unnamed: 0", "index", "customer_number", "Acct #", "userid", "Row", "ref_no", "ID", "flower"],
)
def test_a_shuffled_id_does_not_leak_the_order_of_the_rows(nearwood, write, rng, noise, name):
    ids = np.arange(200) if name == "flower" else np.sort(rng.choice(9000, 200, replace=False))
    head, *rows = columns(**{name: ids}, **noise)
    report = nearwood("classify", write("a.csv", [head, *rng.permutation(rows)]), *QUICK).json
    assert list(report["dropped"]) == [name or "column 1"] and report["score"] < 0.7


def test_a_first_column_that_numbers_rows_without_a_header_is_dropped(nearwood, write, noise):
    report = nearwood("classify", write("a.csv", columns(n=range(1, 201), **noise)[1:]), *QUICK).json
    assert list(report["dropped"]) == ["column 1"] and report["score"] < 0.7


def test_a_doubtful_column_is_scored_both_ways(nearwood, write, noise):
    table = write("a.csv", columns(**{"house number": range(5, 205)}, **noise))
    dropped, kept = (nearwood("classify", table, *QUICK, *keep).json for keep in ([], ["--keep", 1]))
    assert dropped["doubts"] == {"house number": {"used": False, "score_otherwise": kept["score"]}}
    assert (kept["dropped"], kept["doubts"], kept["giveaways"]) == ({}, {}, ["house number"])
    assert 'could be a feature; --keep "house number" scores' in " ".join(
        nearwood("classify", table).out.split()
    )

    table = write("a.csv", columns(level=range(5, 205), **noise))
    used, ignored = (nearwood("classify", table, *QUICK, *ignore).json for ignore in ([], ["--ignore", 1]))
    assert used["doubts"] == {"level": {"used": True, "score_otherwise": ignored["score"]}}


def test_a_doubt_that_changes_nothing_is_not_reported(nearwood, write, fruit, rng):
    numbers = ["ticket no", *rng.permutation(90)]
    write("a.csv", [[number, *row] for number, row in zip(numbers, fruit, strict=True)])
    report = nearwood("classify", "a.csv", *QUICK).json
    assert (list(report["dropped"]), report["doubts"]) == (["ticket no"], {})


@pytest.mark.parametrize("tick", ["yes", "x", "1", "{:.2f}", "remark {:.4f}", "2024-03-1{:.0f}"])
def test_a_mostly_blank_column_is_used(nearwood, write, rng, tick):
    left = rng.random(300) < 0.3
    ticks = [tick.format(9 * rng.random()) if each else "" for each in left]
    table = write("a.csv", columns(age=rng.integers(20, 70, 300), complaint=ticks, left=left))
    assert nearwood("classify", table, "--json").json["score"] > 0.95


def test_columns_that_say_nothing_are_dropped_with_their_reasons(nearwood, write, fruit):
    extra = [["title", "site", "remark", "due", "shop_id"]]
    extra += [[f"item {n}", "north", "", f"{n % 9 + 1}/{n % 7 + 1}/2024", n % 4] for n in range(90)]
    write("wide.csv", [more + row for more, row in zip(extra, fruit, strict=True)])
    report = nearwood("classify", "wide.csv", *QUICK).json
    assert {name: reason.split(" (")[0] for name, reason in report["dropped"].items()} == {
        "title": "identifies the rows",
        "site": "the same in every row",
        "remark": "empty",
        "due": "dates that cannot be read",
    }
    assert report["columns"]["shop_id"] == "one-hot"
    options = "--columns", "site,weight,width", "--ignore", "weight", "--categories", "width"
    chosen = nearwood("classify", "wide.csv", *options, *QUICK).json
    assert (chosen["columns"], chosen["dropped"]) == ({"site": "one-hot", "width": "target"}, {})


def test_orange_s_roles_are_followed(nearwood, write, fruit):
    head = [["kind", "weight", "tag", "colour"], ["d", "c", "c", "d"], ["class", "", "meta"]]
    rows = [[kind, weight, width, len(colour)] for weight, width, colour, kind in fruit[1:]]
    write("a.tab", "".join("\t".join(map(str, row)) + "\n" for row in head + rows))
    report = nearwood("classify", "a.tab", *QUICK).json
    assert (report["label"], report["rows"], list(report["dropped"])) == ("kind", 90, ["tag"])
    assert report["columns"] == {"weight": "number", "colour": "one-hot"}


def test_na_is_a_class_among_codes_or_on_request(nearwood, write, fruit):
    def report(names, *options):
        renamed = dict(zip(["kind", "cherry", "lime", "plum"], ["kind", *names], strict=True))
        return nearwood(
            "classify", write("a.csv", [[*r[:3], renamed[r[3]]] for r in fruit]), *QUICK, *options
        )

    assert [each["name"] for each in report(["NA", "EU", "APAC"]).json["classes"]] == ["APAC", "EU", "NA"]
    skipped = report(["NA", "Europe", "Asia"])
    assert skipped.json["rows"] == 60 and 'If that is a class, add --keep "kind"' in skipped.err
    assert report(["NA", "Europe", "Asia"], "--keep", "kind").json["rows"] == 90
    assert [len(report("Yyn", *keep).json["classes"]) for keep in ([], ["--keep", "kind"])] == [2, 3]
    assert len(report(["aB3x", "Ab3x", "cD4y"], "--keep", "kind").json["classes"]) == 3


def test_short_codes_are_merged_unless_kept(nearwood, write):
    table = write("a.csv", "code,y\n" + "k,1\nK,2\nq,3\n" * 5)
    merged, kept = (nearwood("regress", table, *QUICK, *keep) for keep in ([], ["--keep", "code"]))
    assert '"k" = "K" in code' in merged.err and merged.json["score"] < kept.json["score"] == 1


def test_the_names_of_classes_and_categories_do_not_change_the_score(nearwood, write, rng):
    x, colour, town, label = rng.random(200), *(rng.integers(n, size=200) for n in (3, 30, 3))

    def report(names):
        texts = {
            "colour": names[colour],
            "town": [f"{names[t % 3]} {t}" for t in town],
            "label": names[label],
        }
        return nearwood("classify", write("a.csv", columns(x=x, **texts)), "--json").json

    first, second = report(np.array(["ash", "elm", "oak"])), report(np.array(["yew", "elm", "box"]))
    assert (first["score"], first["score_by_k"]) == (second["score"], second["score_by_k"])
    assert first["confusion"] == np.flip(second["confusion"]).tolist()
