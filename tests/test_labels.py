"""Label files in each layout, as people save them."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.datasets.labels import POLARITY_CLASSES, read_labels
from harness.errors import UsageError

pytestmark = pytest.mark.quick


def labelled(folder, text, images=("a.jpg", "b c.jpg"), classes=POLARITY_CLASSES, **options):
    for name in images:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "labels.txt").write_bytes(text.encode() if isinstance(text, str) else text)
    labels = read_labels(folder / "labels.txt", classes=classes, **options)
    return {item.path.name: labels.classes[item.label] for item in labels.items}, labels.notes


@pytest.mark.parametrize(
    "text",
    [
        "image,label\na.jpg,negative\nb c.jpg,positive\n",
        "\ufeffImage ; Label\r\na.jpg ; Negative\r\n;\r\n\r\nb c.jpg;POSITIVE",
        "Mood study, 2026\n\nid\tsentiment\tFile Name\n1\tnegative\ta.jpg\n2\tpositive\tb c.jpg\n",
        'sep=,\n"image","label",\n".\\A.JPG","0.0",\n"b c.jpg","1.0",\n',
        "image,label\ra.jpg,0\rb c.jpg,1\r",
        "a.jpg 0\nb c.jpg 1\n\n",
        "picture,mood\na.jpg,negative\nb c.jpg,positive\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert labelled(tmp_path, text) == ({"a.jpg": "negative", "b c.jpg": "positive"}, ())


@settings(max_examples=50)
@given(
    st.dictionaries(
        st.text("ab é,;'\"", min_size=1, max_size=5).map("x{}.jpg".format),
        st.sampled_from(POLARITY_CLASSES),
        min_size=1,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_name_survives_any_separator(tmp_path_factory, labels, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("image", "label"), *labels.items()])
    assert labelled(tmp_path_factory.mktemp("labels"), text.getvalue(), labels)[0] == labels


def test_the_twitter_layout(tmp_path):
    assert labelled(tmp_path, "1.jpg 1\n", ["Agg_AMT_Candidates/1.jpg"])[0] == {"1.jpg": "positive"}


def test_three_classes_are_not_read_as_two(tmp_path):
    images = [f"Images/{number}.jpg" for number in range(3)]
    text = "".join(f"{name} {number}\n" for number, name in enumerate(images))
    found, notes = labelled(tmp_path, text, images)
    assert found == {"0.jpg": "negative", "2.jpg": "positive"} and "1 neutral" in notes[0]
    assert list(labelled(tmp_path, text, images, classes=None)[0].values()) == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("raters", "expected"), [("all", {"1.jpg": "positive"}), ("majority", {"1.jpg": "positive", "2.jpg": "negative"})]
)
def test_mvsa_takes_the_image_label_of_each_rater(tmp_path, raters, expected):
    text = (
        "ID\ttext,image\ttext,image\ttext,image\n"
        "1\tnegative,positive\tneutral,positive\tnegative,positive\n"
        "2\tpositive,negative\tpositive,negative\tpositive,neutral\n"
        "3\tpositive,negative\tpositive,positive\tpositive,neutral\n"
        "4\tpositive,neutral\tpositive,neutral\tpositive,neutral\n"
    )
    found, notes = labelled(tmp_path, text, [f"data/{number}.jpg" for number in range(1, 5)], raters=raters)
    assert found == expected and "raters disagree" in notes[0] and "1 neutral" in notes[1]


def test_class_folders(tmp_path):
    for name in ("Positive/a.jpg", "negative/deeper/b.png", "negative/Thumbs.db"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    labels = read_labels(tmp_path)
    assert labels.order_is_known and [(item.path.name, item.label) for item in labels.items] == [
        ("a.jpg", 1),
        ("b.png", 0),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,label\na.jpg,positive\nlost.jpg,negative\n", "1 images that are missing: lost.jpg"),
        ("image,label\na.jpg,positive\nb c.jpg,postive\n", "line 3: the label `postive`"),
        ("image,label\na.jpg,\n", "line 2: the label is missing"),
        ("image,label\na.jpg,positive\na.jpg,negative\n", "another label above"),
        ("a.jpg\nb c.jpg 1\n", "line 1: expected an image and its label"),
        ("a.jpg 1\nb c.jpg 2\n", "Write them as words"),
        ("image,label,label\na.jpg,0,1\n", "two columns named"),
        ("image,label\n", "holds no labelled image"),
        ("image,label\na.jpg,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_what_is_doubtful_is_reported(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        labelled(tmp_path, text)
