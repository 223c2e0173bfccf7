//! Which array of a file belongs to which parameter or result.

use std::fmt;

use rustc_hash::FxHashMap;

/// A parameter's or a result's name in its module, and the one that JAX gave it.
#[derive(Clone, Copy, Debug, Default)]
pub struct ArrayName<'a> {
    pub own: &'a str,
    /// Such as `p['w']` or `result['loss']`.
    pub jax: Option<&'a str>,
}

impl<'a> From<&'a str> for ArrayName<'a> {
    fn from(own: &'a str) -> Self {
        Self { own, jax: None }
    }
}

impl fmt::Display for ArrayName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.jax.unwrap_or(self.own))
    }
}

impl<'a> ArrayName<'a> {
    /// Whether JAX gave both a name, and not the same one.
    pub fn contradicts(self, other: Self) -> bool {
        self.is_from_python() && other.is_from_python() && self.words() != other.words()
    }

    /// The words of a name that someone chose.
    fn words(&self) -> Option<Vec<&'a str>> {
        match self.jax {
            Some(jax) => self.is_from_python().then(|| path(jax)),
            None => self
                .is_from_author()
                .then(|| path(stem(self.own).unwrap_or(self.own))),
        }
    }

    /// Whether someone's Python chose it. `result[1]` and `args[0]` only tell a position.
    pub(super) fn is_from_python(&self) -> bool {
        let is_chosen = |word: &str| !["result", "args"].contains(&word) && !is_number(word);
        self.jax
            .is_some_and(|jax| path(jax).into_iter().any(is_chosen))
    }

    /// Whether the module's author chose it, as opposed to `Arg_0.1`, `p1` or `out2`.
    pub(super) fn is_from_author(&self) -> bool {
        let word = self
            .own
            .trim_end_matches(|c: char| c.is_ascii_digit() || "._".contains(c))
            .to_ascii_lowercase();
        self.jax.is_none()
            && !["", "arg", "out", "p", "param", "parameter"].contains(&word.as_str())
    }
}

/// The one position that has this name, in any spelling.
pub fn position_of(key: &str, names: &[ArrayName<'_>]) -> Option<usize> {
    NameIndex::new(names).position(key)
}

/// For each of `new`, its position in `old`, which is as long. Equal names are paired, and the rest
/// in order.
pub fn pair_by_name(old: &[ArrayName<'_>], new: &[ArrayName<'_>]) -> Vec<usize> {
    let mut positions: FxHashMap<Vec<&str>, Vec<usize>> = FxHashMap::default();
    for (position, name) in old.iter().enumerate().rev() {
        if let Some(words) = name.words() {
            positions.entry(words).or_default().push(position);
        }
    }
    let named = new
        .iter()
        .map(|name| positions.get_mut(&name.words()?)?.pop());
    let named: Vec<Option<usize>> = named.collect();
    let mut is_taken = vec![false; old.len()];
    named.iter().flatten().for_each(|&at| is_taken[at] = true);
    let mut left = (0..old.len()).filter(|&at| !is_taken[at]);
    named
        .into_iter()
        .filter_map(|position| position.or_else(|| left.next()))
        .collect()
}

/// Finds a position by any spelling of its name.
pub(super) struct NameIndex<'a> {
    exact: FxHashMap<&'a str, Vec<usize>>,
    /// By the words of JAX's name, so that `p/w` and `p.w` find `p['w']`.
    paths: FxHashMap<Vec<&'a str>, Vec<usize>>,
    /// By its last words: a checkpoint of `params` does not know what the function calls them.
    endings: FxHashMap<Vec<&'a str>, Vec<usize>>,
}

impl<'a> NameIndex<'a> {
    pub fn new(names: &[ArrayName<'a>]) -> Self {
        let mut index = Self {
            exact: Default::default(),
            paths: Default::default(),
            endings: Default::default(),
        };
        for (position, name) in names.iter().enumerate() {
            for own in std::iter::once(name.own).chain(stem(name.own)) {
                index.exact.entry(own).or_default().push(position);
            }
            let words = name.jax.map(path).unwrap_or_default();
            let endings = (1..words.len()).map(|start| &words[start..]);
            for ending in endings.filter(|ending| !ending.iter().copied().all(is_number)) {
                index
                    .endings
                    .entry(ending.to_vec())
                    .or_default()
                    .push(position);
            }
            if !words.is_empty() {
                index.paths.entry(words).or_default().push(position);
            }
        }
        index
    }

    /// `None` too for a name that fits several.
    pub fn position(&self, key: &str) -> Option<usize> {
        let words = path(key);
        let fitting = self
            .paths
            .get(&words)
            .or(self.exact.get(key))
            .or(self.endings.get(&words))?;
        (fitting.len() == 1).then(|| fitting[0])
    }
}

/// The positions that keys give when they are one word with different numbers, such as `arr_0` and
/// `arr_1`.
pub(super) fn numbered(keys: &[&str], count: usize) -> Option<Vec<usize>> {
    let stem = keys.first()?.trim_end_matches(|c: char| c.is_ascii_digit());
    let numbers: Vec<usize> = keys
        .iter()
        .map(|key| key.strip_prefix(stem)?.parse().ok())
        .collect::<Option<_>>()?;
    if numbers.contains(&0) || ["arr_", "arg", "Arg_"].contains(&stem) {
        return Some(numbers);
    }
    // `x1` and `x2` may count from either end, unless there is one for every position.
    (numbers.len() == count).then(|| numbers.iter().map(|number| number - 1).collect())
}

/// `x` of `x.1`.
fn stem(name: &str) -> Option<&str> {
    let (stem, id) = name.rsplit_once('.')?;
    is_number(id).then_some(stem)
}

fn path(name: &str) -> Vec<&str> {
    name.split(['[', ']', '\'', '"', '.', '/'])
        .filter(|word| !word.is_empty())
        .collect()
}

fn is_number(word: &str) -> bool {
    word.parse::<u64>().is_ok()
}
