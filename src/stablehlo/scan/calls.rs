//! Custom calls, in pretty and in generic form.

use std::borrow::Cow;

use super::search::find_ops;
use super::{Attribute, Dictionary, Kind, Lexer, Piece, strings, types};
use crate::support::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct CustomCall<'t> {
    /// `stablehlo.custom_call` or `mhlo.custom_call`; in quotes in the generic form.
    pub op: Piece<'t>,
    pub target: Cow<'t, str>,
    /// `@name`, or the string of `call_target_name`.
    pub target_piece: Piece<'t>,
    /// With their parentheses.
    pub operands: Piece<'t>,
    /// None, one, or in the generic form the properties and then the other attributes.
    pub dictionaries: Vec<Dictionary<'t>>,
    pub operand_types: Vec<Piece<'t>>,
    pub result_types: Vec<Piece<'t>>,
    /// Where the last result type ends.
    pub end: usize,
}

/// Every custom call in the text, in order.
pub fn custom_calls(text: &str) -> Result<Vec<CustomCall<'_>>> {
    let mut calls: Vec<CustomCall<'_>> = Vec::new();
    for start in find_ops(text, "hlo.custom_call") {
        if calls.last().is_some_and(|last| start < last.end) {
            continue;
        }
        let mut lexer = Lexer::at(text, start);
        let op = lexer.take()?.piece;
        match op.text {
            "stablehlo.custom_call" | "mhlo.custom_call" if !lexer.starts_with(b'=') => {
                calls.push(CustomCall::read(op, lexer)?);
            }
            "\"stablehlo.custom_call\"" | "\"mhlo.custom_call\"" if is_generic_op(lexer) => {
                calls.push(CustomCall::read(op, lexer)?);
            }
            name if name.starts_with("\"vhlo.custom_call_v") && is_generic_op(lexer) => {
                return Err(Error::input(
                    "this custom call is VHLO text, which cannot be read or edited in place",
                )
                .with_label(op.span(), "here")
                .with_help("use the portable artifact itself, or its StableHLO text"));
            }
            _ => {}
        }
    }
    Ok(calls)
}

/// Tells `"name"(%operands)` from the location `"name"("file":1:2)`.
fn is_generic_op(mut lexer: Lexer<'_>) -> bool {
    lexer.eat("(") && (lexer.starts_with(b'%') || lexer.starts_with(b')'))
}

impl<'t> CustomCall<'t> {
    fn read(op: Piece<'t>, mut lexer: Lexer<'t>) -> Result<Self> {
        let symbol = match lexer.peek()? {
            _ if op.text.starts_with('"') => None,
            token if token.kind == Kind::Symbol => Some(lexer.take()?.piece),
            _ => return Err(lexer.expected("the custom call's target, as `@name`")),
        };
        if !lexer.starts_with(b'(') {
            return Err(lexer.expected("the custom call's operands"));
        }
        let operands = lexer.group()?;
        let dictionaries = Dictionary::read_generic(&mut lexer)?;
        let named = || {
            Some(
                dictionaries
                    .iter()
                    .find_map(|dictionary| dictionary.get("call_target_name"))?
                    .value,
            )
        };
        let target_piece = symbol.or_else(named).ok_or_else(|| {
            Error::input("a custom call has no `call_target_name`")
                .with_label(op.span(), "this one")
        })?;
        lexer.expect(":")?;
        let (operand_types, result_types) = types::read_function(&mut lexer)?;
        let target = strings::name(target_piece)?;
        let end = lexer.offset();
        Ok(Self {
            op,
            target,
            target_piece,
            operands,
            dictionaries,
            operand_types,
            result_types,
            end,
        })
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute<'t>> {
        self.dictionaries
            .iter()
            .find_map(|dictionary| dictionary.get(name))
    }
}
