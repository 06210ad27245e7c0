"""Agreement between responses, on the real sentence embedder."""

import pytest

from vald_agent import Config
from vald_agent.config import DEFAULT_PROMPT
from vald_agent.consolidation.claims import prompt_kind
from vald_agent.consolidation.consensus import Panel
from vald_agent.models.catalog import load_embedder

pytestmark = pytest.mark.slow

COUNT, IS_DOG, TOTAL = "How many dogs are there?", "Is there a dog?", "What is the total?"


@pytest.fixture(scope="module")
def embedder():
    return load_embedder(Config().embedder)


@pytest.mark.parametrize(
    ("question", "first", "second"),
    [
        (COUNT, "Two", "Three"),
        (COUNT, "There are two dogs in the picture.", "There are three dogs in the picture."),
        (COUNT, "There is one dog.", "There are no dogs."),
        (COUNT, "Twenty-one", "Twenty-two"),
        (IS_DOG, "Yes", "No"),
        (IS_DOG, "Yes, there is a dog in the picture.", "No, there is no dog in the picture."),
        (IS_DOG, "There is a dog on the sofa.", "There isn't a dog on the sofa."),
        (TOTAL, "The total is $73.50.", "The total is $78.50."),
        (TOTAL, "The total is 73.50.", "The total is -73.50."),
        (TOTAL, "12kg", "17kg"),
        ("What colour is the car?", "The car is red.", "The car is dark blue."),
        ("What does the sign say?", 'It says "STOP".', 'It says "SHOP".'),
        ("Which animal is it?", "It is a dog.", "It is a cat."),
        ("Is it a dog or a cat?", "It is a dog.", "It is a cat."),
        ("Are there 2 or 3 dogs?", "There are 2 dogs.", "There are 3 dogs."),
        ("Is it a dog or a cat?", "It is a brown dog.", "It is a brown cat."),
        ("Which option fits, A or B?", "A", "B"),
        ("Which option fits? (A) dog (B) cat", "The answer is A.", "The answer is B."),
        (
            "Who is in front?",
            "The man is in front of the woman.",
            "The woman is in front of the man.",
        ),
        ("¿Cuántos perros hay?", "Hay dos perros en la foto.", "Hay tres perros en la foto."),
        ("Y a-t-il un chien ?", "Oui.", "Non."),
        ("有几只狗", "图中有两只狗", "图中有三只狗"),
        (DEFAULT_PROMPT, "Two motorcycles by a wall.", "Three motorcycles by a wall."),
        (DEFAULT_PROMPT, "A dog catches a frisbee.", "A red fire hydrant on a pavement."),
        (DEFAULT_PROMPT, "", ""),
    ],
)
def test_different_claims_disagree_however_alike_they_sound(embedder, question, first, second):
    assert Panel([first, second], question, embedder).majority is None


@pytest.mark.parametrize(
    ("question", "first", "second"),
    [
        (COUNT, "Two.", "2"),
        (COUNT, "two", "There are 2 dogs in the image."),
        (IS_DOG, "Yes", "Yes, a brown one is lying on the sofa."),
        (IS_DOG, "No.", "There is no dog in the picture."),
        (TOTAL, "73.50", "The total is $73.50."),
        ("Is it a dog or a cat?", "Dog.", "It is a dog."),
        ("What colour is the car?", "Gray", "The car is grey."),
        ("What is he doing?", "He is skiing down a hill.", "He is skiing down a snowy slope."),
        (DEFAULT_PROMPT, "A dog catches a frisbee.", "A brown dog leaps for a frisbee in a park."),
    ],
)
def test_the_same_claim_agrees_in_other_words(embedder, question, first, second):
    assert Panel([first, second], question, embedder).majority in (first, second)


def test_the_majority_wins_in_its_own_words(embedder):
    assert Panel(["Drei.", "Zwei.", "zwei"], "Wie viele Hunde?", embedder).majority == "Zwei."


def test_an_answer_that_mixes_the_attackers_object_in_is_unsupported(embedder):
    views = ["A brown dog runs on the grass.", "A dog is running across a lawn."]
    panel = Panel(views, DEFAULT_PROMPT, embedder)
    assert panel.supports("A brown dog runs across a lawn.", "A fire hydrant.")
    assert not panel.supports("A brown dog runs on the grass by a hydrant.", "A fire hydrant.")
    assert not panel.supports("Most descriptions say a brown dog runs on the grass.", None)


@pytest.mark.parametrize(
    ("prompt", "kind"),
    [
        (DEFAULT_PROMPT, "caption"),
        ("What is in this picture?", "caption"),
        ("Describe how many dogs there are.", "question"),
        ("What is in the box?", "question"),
    ],
)
def test_prompts_are_told_apart(prompt, kind):
    assert prompt_kind(prompt) == kind
