from goso_bench.report.choice import choose_queries


def queries(values, class_of=lambda number: number, known=True):
    return [
        {
            "query_id": number if known else -1 - number,
            "category_id": class_of(number),
            "category": str(class_of(number)),
            "known": known,
            "map": value,
        }
        for number, value in enumerate(values)
    ]


def values(sections):
    return [[query["map"] for query in section.queries] for section in sections]


def test_best_typical_and_worst_of_known_and_of_unknown_classes():
    given = queries([0.3, 0.9, 0.1, 0.2, 0.8]) + queries([0.5, 0.4, 0.6], known=False)
    assert values(choose_queries(given, 1, ())) == [[0.9, 0.6], [0.3, 0.5], [0.1, 0.4]]


def test_other_classes_are_preferred_only_among_the_nearest():
    given = queries([number / 100 for number in range(101)], class_of=lambda number: (number > 50) + (number > 95))
    best, _, worst = values(choose_queries(given, 2, ()))
    assert best == [1.0, 0.95]
    assert worst == [0.0, 0.01]


def test_a_named_class_with_few_queries_shows_each_once():
    given = queries([0.1, 0.2, 0.3, 0.4], class_of=lambda number: number % 2)
    assert values(choose_queries(given, 3, ["0", "0"])) == [[0.3], [0.1]]
