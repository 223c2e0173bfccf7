//! Reads YAML files, with errors that point at the key or value at fault.

use std::fmt;
use std::ops::Range;

use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor,
};

use crate::source::{Source, line_start};
use crate::support::error::{Error, Result, closest};

/// `T` should deny unknown fields: they then get a suggestion.
pub fn read<T: DeserializeOwned>(source: &Source) -> Result<T> {
    let text = source.text()?;
    refuse_depth(text).map_err(|error| error.in_source(source))?;
    // A typed map would let the later of two equal keys win in silence.
    let read =
        serde_yaml::from_str::<serde_yaml::Value>(text).and_then(|_| serde_yaml::from_str(text));
    read.map_err(|error| explain(&error, text).in_source(source))
}

/// The parser refuses deep nesting too, but only after a time that is quadratic in it. Brackets in
/// strings and comments count here, so this limit is far above the parser's.
fn refuse_depth(text: &str) -> Result<()> {
    const MOST_OPEN_BRACKETS: usize = 1000;
    let mut open: usize = 0;
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'[' | b'{' => open += 1,
            b']' | b'}' => open = open.saturating_sub(1),
            _ => {}
        }
        if open > MOST_OPEN_BRACKETS {
            let message = format!("more than {MOST_OPEN_BRACKETS} brackets are open");
            return Err(Error::input(message)
                .with_label(at..at + 1, "here")
                .with_help("close them: lists and maps nest at most 128 deep"));
        }
    }
    Ok(())
}

/// Where the value at a path of keys and list indices is; failing that, the nearest one around it.
pub fn span(source: &Source, path: &[&str]) -> Range<usize> {
    let text = source.text().unwrap_or_default();
    let find = |length| {
        let error = Seek(&path[..length])
            .deserialize(serde_yaml::Deserializer::from_str(text))
            .err()?;
        word_at(&error, text)
    };
    (0..=path.len()).rev().find_map(find).unwrap_or(0..0)
}

fn explain(error: &serde_yaml::Error, text: &str) -> Error {
    let whole = error.to_string();
    let message = whole
        .rsplit_once(" at line ")
        .map_or(&*whole, |(message, _)| message);
    let unknown = [("unknown field `", "key"), ("unknown variant `", "value")]
        .into_iter()
        .find_map(|(start, what)| Some((message.split_once(start)?, what)));
    let explained = match unknown
        .and_then(|((path, rest), what)| Some((path, what, rest.split_once("`, expected ")?)))
    {
        Some((path, what, (word, expected))) => {
            let known: Vec<&str> = expected.split('`').skip(1).step_by(2).collect();
            let guess =
                closest(word, known.iter().copied()).map(|near| format!("did you mean `{near}`? "));
            Error::input(format!("{path}unknown {what} `{word}`")).with_help(format!(
                "{}The {what}s here are {}",
                guess.unwrap_or_default(),
                known.join(", ")
            ))
        }
        None => Error::input(message),
    };
    explained.with_label(word_at(error, text).unwrap_or(0..0), "here")
}

fn word_at(error: &serde_yaml::Error, text: &str) -> Option<Range<usize>> {
    let location = error.location()?;
    let line = line_start(text, location.line().saturating_sub(1));
    let start = line
        + text[line..]
            .chars()
            .take(location.column().saturating_sub(1))
            .map(char::len_utf8)
            .sum::<usize>();
    Some(
        start
            ..text[start..]
                .find([':', ',', '}', ']', '\r', '\n'])
                .map_or(text.len(), |length| start + length),
    )
}

/// Fails at the end of its path, since only an error carries a position.
struct Seek<'p>(&'p [&'p str]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a position")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (wanted, rest) = self
            .0
            .split_first()
            .ok_or_else(|| serde::de::Error::custom("found"))?;
        while let Some(key) = map.next_key::<String>()? {
            if key == *wanted {
                map.next_value_seed(Seek(rest))?
            } else {
                map.next_value::<IgnoredAny>().map(drop)?
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (wanted, rest) = self
            .0
            .split_first()
            .ok_or_else(|| serde::de::Error::custom("found"))?;
        for _ in 0..wanted.parse().unwrap_or(0) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Seek(rest))?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }
}
