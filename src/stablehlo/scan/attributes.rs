//! Attribute dictionaries. Values stay text until somebody asks for one.

use std::borrow::Cow;

use super::{Kind, Lexer, Piece, strings};
use crate::support::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Dictionary<'t> {
    /// With its braces.
    pub piece: Piece<'t>,
    pub entries: Vec<Attribute<'t>>,
}

#[derive(Clone, Debug)]
pub struct Attribute<'t> {
    pub name: Cow<'t, str>,
    /// From the name to the end of the value.
    pub piece: Piece<'t>,
    /// Empty for a unit attribute.
    pub value: Piece<'t>,
}

impl<'t> Dictionary<'t> {
    /// Reads a piece that is one dictionary.
    pub fn parse(piece: Piece<'t>) -> Result<Self> {
        let mut lexer = Lexer::new(piece);
        let dictionary = Self::read(&mut lexer)?;
        if lexer.is_done() {
            Ok(dictionary)
        } else {
            Err(lexer.expected("the end of the dictionary"))
        }
    }

    pub(super) fn read(lexer: &mut Lexer<'t>) -> Result<Self> {
        let start = lexer.next_offset();
        let entries = lexer.list("{", "}", Attribute::read)?;
        Ok(Self {
            piece: lexer.since(start),
            entries,
        })
    }

    pub(super) fn read_if_present(lexer: &mut Lexer<'t>) -> Result<Option<Self>> {
        lexer
            .starts_with(b'{')
            .then(|| Self::read(lexer))
            .transpose()
    }

    /// Reads the rest of an op in generic form, from after its operands to before its type.
    pub fn read_generic(lexer: &mut Lexer<'t>) -> Result<Vec<Self>> {
        let mut dictionaries = Vec::new();
        if lexer.eat("<") {
            dictionaries.push(Self::read(lexer)?);
            lexer.expect(">")?;
        }
        if lexer.starts_with(b'(') {
            lexer.group()?;
        }
        dictionaries.extend(Self::read_if_present(lexer)?);
        Ok(dictionaries)
    }

    pub fn get(&self, name: &str) -> Option<&Attribute<'t>> {
        self.entries.iter().find(|entry| entry.name == name)
    }
}

impl<'t> Attribute<'t> {
    fn read(lexer: &mut Lexer<'t>) -> Result<Self> {
        let before = *lexer;
        let name = lexer.take()?;
        if !matches!(name.kind, Kind::Word | Kind::String) {
            return Err(before.expected("an attribute's name"));
        }
        let value = if lexer.eat("=") {
            lexer.item()?
        } else {
            lexer.since(lexer.offset())
        };
        Ok(Self {
            name: strings::name(name.piece)?,
            piece: lexer.since(name.piece.start),
            value,
        })
    }

    /// The value of `2` or `2 : i32`.
    pub fn integer(&self) -> Result<i64> {
        let digits = self.value.text.split(':').next().unwrap_or_default().trim();
        digits.parse().map_err(|_| {
            Error::input(format!("`{}` must be an integer", self.name))
                .with_label(self.value.span(), "found this")
        })
    }

    pub fn bytes(&self) -> Result<Cow<'t, [u8]>> {
        strings::unquote(self.value)
    }
}

/// The items of `[a, b, c]`.
pub fn list_items(list: Piece<'_>) -> Result<Vec<Piece<'_>>> {
    Lexer::new(list).list("[", "]", Lexer::item)
}
