//! Walks two sorted lists of files together, which costs one comparison for each file.

use std::cmp::Ordering;

use nyl_cache::Sha256;

/// Returns each path of either list with its digest in the first and in the second. Both are sorted by path.
pub fn by_path<'p>(
    first: impl Iterator<Item = (&'p str, Sha256)>,
    second: impl Iterator<Item = (&'p str, Sha256)>,
) -> impl Iterator<Item = (&'p str, [Option<Sha256>; 2])> {
    let mut first = first.peekable();
    let mut second = second.peekable();
    std::iter::from_fn(move || {
        let order = match (first.peek(), second.peek()) {
            (Some((one, _)), Some((other, _))) => one.cmp(other),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let sides = [
            first.next_if(|_| order.is_le()),
            second.next_if(|_| order.is_ge()),
        ];
        let (path, _) = sides[0].or(sides[1])?;
        Some((path, sides.map(|side| side.map(|(_, digest)| digest))))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_comes_once_with_the_digests_of_both_sides() {
        let [x, y] = [b"x", b"y"].map(|bytes| Sha256::of(bytes));
        let first = [("a", x), ("b", x), ("d", x)];
        let second = [("b", y), ("c", y), ("e", y)];
        assert_eq!(
            Vec::from_iter(by_path(first.into_iter(), second.into_iter())),
            [
                ("a", [Some(x), None]),
                ("b", [Some(x), Some(y)]),
                ("c", [None, Some(y)]),
                ("d", [Some(x), None]),
                ("e", [None, Some(y)]),
            ]
        );
    }
}
