"""Write synthetic-ratings.csv: the made-up ratings of `convexmc.course`."""

from pathlib import Path

from convexmc import course


def synthetic_ratings() -> str:
    """The text of the file."""
    data = course.synthetic_ratings()
    ratings = zip(data.rows, data.cols, data.values, strict=True)
    lines = (f"user{i + 1:03},film{j + 1:02},{stars}\n" for i, j, stars in ratings)
    return "user,film,rating\n" + "".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("synthetic-ratings.csv").write_bytes(synthetic_ratings().encode())
