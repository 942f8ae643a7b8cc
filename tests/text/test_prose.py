import datetime
import random

import pytest

from glassformer.text.prose import is_prose, split_prose


def marked(line):
    return "".join(f"⟦{text}⟧" if translate else text for text, translate in split_prose(line))


@pytest.mark.parametrize(
    "expected",
    [
        "",
        "   ",
        "17",
        "--- * ---",
        "⟦https://example.net/x?y=2&z=A.%20B⟧",
        "⟦We like soup.⟧",
        "  ⟦Dr. Green has left.⟧ ⟦She ran 1.5 miles.⟧  ⟦Can we eat now?⟧ ",
        "⟦The tag </s> ends nothing.⟧",
        "⟦Well done!⟧ 🎉",
        "👩‍🔬 ⟦Look 🇫🇷👍🏽 here⟧ 1️⃣❤️",
        "A. ⟦Stir.⟧",
        "(ii) ⟦It is approx. 200 years old, or ca. 3 lives.⟧ ⟦200 people came.⟧",
        "⟦We shut at 9 p.m. on Monday, as {% a. B %} says.⟧",
        "%s: ⟦cannot open it:⟧ '%s'",
        "  ⟦-a, --all⟧     ⟦show all⟧",
        "⟦Soup™ is © us.⟧",
        "⟦Open https://example.net/a?b=1.⟧ ⟦Then write to jo.b+x@mail.example.net, please.⟧",
        "⟦Our page (www.example.net) and example.org/faq list notes.txt too.⟧",
        "\t- ⟦Buy soup.⟧",
        "## ⟦Soup⟧\t⟦Bread⟧",
        "2. ⟦Stir.⟧ 3) ⟦Serve.⟧",
        '⟦"Stop," he said.⟧ ⟦(She did.)⟧',
        "⟦we like soup .⟧ ⟦they like bread .⟧",
        "⟦Er kommt am 4. Juni mit dem Rad bzw. zu Fuß.⟧ ⟦Das ist gut.⟧",
        "⟦Он жил в г. Омске.⟧ ⟦Это далеко.⟧",
        "⟦我喜欢汤。⟧⟦请看https://example.net了解更多！⟧",
        '⟦He said:⟧ "⟦It is late.⟧ ⟦Go home.⟧" ⟦She said "Not now."⟧',
    ],
)
def test_sentences_are_marked_and_the_rest_comes_through(expected):
    assert marked(expected.replace("⟦", "").replace("⟧", "")) == expected


def test_every_sentence_of_a_long_line_is_found():
    sentences = [f"The ferry has {n} seats." for n in range(3000)]
    assert [text for text, translate in split_prose(" ".join(sentences)) if translate] == sentences


def test_segments_join_to_the_line_and_no_word_is_passed_over():
    rng = random.Random(0)
    pieces = [*" \t.?!\"'()[]。…-#\r\n\x85\u2028\u200d\ufe0f\0\udc80é語я7🙂", "  ", ". ", "Dr. "]
    pieces += ["Soup", " soup", "\n\n"]
    for _ in range(3000):
        line = "".join(rng.choices(pieces, k=rng.randrange(25)))
        segments = split_prose(line)
        assert "".join(text for text, _ in segments) == line
        for text, translate in segments:
            assert text
            assert text == text.strip() if translate else "ou" not in text


SENTENCES = {
    "English": "We like soup.|Where is the ferry?|Go!|She ran 5 miles today.|It may rain in May.",
    "lower case": "we like soup|where is the ferry|she ran five miles|my cat is asleep|thank you",
    "captions": "A man in a red hat|Two dogs on a beach|3 girls at a fair|Sunset",
    "tokenised": "we like soup .|where is it ?|it &apos;s late .|a man , a dog and a boat .",
    "Russian": "мы любим суп|где здесь паром|она пробежала пять миль",
    "Hindi": "हमें सूप पसंद है।|नाव कहाँ है|वह आज बहुत दौड़ी",
    "Arabic": "نحن نحب الحساء|أين هي العبارة؟|ركضت خمسة أميال اليوم",
    "Korean": "나는 국을 좋아해|배는 어디 있어요|그 책 좀 줘",
    "Vietnamese": "tôi thích ăn phở|bến phà ở đâu|cô ấy chạy rất xa",
    "Chinese": "我们喜欢喝汤。|渡轮在哪里？|她跑了很远。",
    "bare Chinese": "我们都喜欢喝汤|渡轮在哪里|她今天跑了很远",
    "Japanese": "スープが好きです|フェリーはどこですか|彼女はたくさん走った",
    "Thai": "เราชอบกินซุปมาก|เรือข้ามฟากอยู่ที่ไหน|วันนี้เธอวิ่งไกลมาก",
}
NOT_SENTENCES = {
    "nothing": "",
    "sums": "12+7|3 * 14|(2 + 5) / 7|100-1",
    "questions with sums": "What is 12 plus 7?|What is 3 times 14?",
    "ARPAbet": "S UW P|F EH R IY|B R EH1 D|HH AH0 L OW1",
    "IPA": "s uː p|f e r i|b r e d|h ə l o",
    "letters": "a b c d|q w e r t y|z z a",
    "words": "soup|ferry|Bread|ice cream|mother-in-law|etc.",
    "Chinese words": "汤|渡轮|面包|图书馆|莫名其妙",
    "Japanese words": "スープ|コンピューター|図書館|食べる",
    "code": "x = f(a, b);|for item in items: print(item)|return self.size_of[key]",
    "molecules": "CC(=O)OC1=CC=CC=C1|C1CCCCC1|CCO",
}


@pytest.mark.parametrize("kind", SENTENCES)
def test_sentences_are_prose(kind):
    assert is_prose(SENTENCES[kind].split("|"))


@pytest.mark.parametrize("kind", NOT_SENTENCES)
def test_other_strings_are_not(kind):
    assert not is_prose(NOT_SENTENCES[kind].split("|"))


@pytest.mark.parametrize(
    "pattern",
    [
        "{0:%d %B %Y}",
        "{0:%A, %B %d, %Y}.",
        "{0:%a %b}. {0.day} {0.year}",
        "on {0:%A} the {0.day}th of {0:%B %Y}",
        "el lunes {0.day} de marzo de {0.year}",
        "Montag, den {0.day}. März {0.year}",
        "{0.year}年{0.month}月{0.day}日 星期三",
    ],
)
def test_dates_are_not_prose(pattern):
    days = [datetime.date(1990, 1, 1) + datetime.timedelta(97 * n) for n in range(100)]
    assert not is_prose([pattern.format(day) for day in days])


def test_words_in_brackets_can_be_a_part_of_their_own():
    parts = split_prose("The file(s) (%s) of Tom (my son) are here (I hope).", at_brackets=True)
    assert [text for text, translate in parts if translate] == [
        "The file(s) (%s) of Tom",
        "my son",
        "are here",
        "I hope",
    ]
