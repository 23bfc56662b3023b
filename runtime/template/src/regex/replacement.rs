//! The replacement text of Python's `re.sub`.

use super::translate::{NumericEscape, control_escape, numeric_escape};
use super::{Groups, Match};
use crate::limits::check_text;
use crate::{Error, Result};

enum Piece {
    Literal(char),
    Group(usize),
}

pub(super) struct Replacement(Vec<Piece>);

impl Replacement {
    pub(super) fn parse(replacement: &str, groups: &Groups) -> Result<Self> {
        let invalid = |cause: &str| Error::evaluation(format!("invalid replacement '{replacement}': {cause}"));
        let mut pieces = Vec::new();
        let mut rest = replacement;
        while let Some((before, escape)) = rest.split_once('\\') {
            pieces.extend(before.chars().map(Piece::Literal));
            let letter = escape.chars().next().ok_or_else(|| invalid("it ends in a backslash"))?;
            rest = &escape[letter.len_utf8()..];
            let piece = match letter {
                'g' => {
                    let name;
                    (name, rest) = rest
                        .strip_prefix('<')
                        .and_then(|rest| rest.split_once('>'))
                        .ok_or_else(|| invalid(r"\g needs a group between < and >"))?;
                    let number = name.parse().ok().or_else(|| groups.names.get(name).copied());
                    Piece::Group(number.ok_or_else(|| invalid(&format!("unknown group name '{name}'")))?)
                }
                '0'..='9' => {
                    rest = escape;
                    match numeric_escape(&mut rest, false).ok_or_else(|| invalid("bad octal escape"))? {
                        NumericEscape::Character(character) => Piece::Literal(character),
                        NumericEscape::Group(number) => Piece::Group(number),
                    }
                }
                '\\' => Piece::Literal('\\'),
                _ if letter.is_ascii_alphabetic() => {
                    Piece::Literal(control_escape(letter).ok_or_else(|| invalid(&format!(r"bad escape \{letter}")))?)
                }
                _ => {
                    pieces.push(Piece::Literal('\\'));
                    Piece::Literal(letter)
                }
            };
            match piece {
                Piece::Group(number) if number > groups.count => {
                    return Err(invalid(&format!("invalid group reference {number}")));
                }
                piece => pieces.push(piece),
            }
        }
        pieces.extend(rest.chars().map(Piece::Literal));
        Ok(Self(pieces))
    }

    pub(super) fn append(&self, found: &Match<'_>, output: &mut String) -> Result<()> {
        for piece in &self.0 {
            match piece {
                Piece::Literal(character) => output.push(*character),
                Piece::Group(number) => output.push_str(found.group(*number).unwrap_or_default()),
            }
            check_text(output.len())?;
        }
        Ok(())
    }
}
