//! Builds the tree of a query, by the binding powers of its operators.

use super::lexer::Token;
use crate::{Error, Result, Value};

/// How deep brackets and projections may nest.
const MAX_DEPTH: usize = 100;

/// Operators that bind less tightly than this end a projection.
const PROJECTION_STOP: u8 = 10;

pub(super) enum Query {
    Current,
    Literal(Value),
    Field(String),
    Index(i64),
    Slice([Option<i64>; 3]),
    /// The values of a mapping.
    Values,
    Flatten,
    /// The items for which the condition holds.
    Filter(Box<Query>),
    /// The query applied to each item of a list, without the nulls.
    Project(Box<Query>),
    /// The second applied to the result of the first.
    Then(Box<[Query; 2]>),
    Binary(&'static str, Box<[Query; 2]>),
    Not(Box<Query>),
    List(Vec<Query>),
    Hash(Vec<(String, Query)>),
    Function(String, Vec<Query>),
    Reference(Box<Query>),
}

impl Query {
    fn then(self, next: Self) -> Self {
        Self::Then(Box::new([self, next]))
    }

    fn ends_in_index(&self) -> bool {
        matches!(if let Self::Then(pair) = self { &pair[1] } else { self }, Self::Index(_))
    }
}

fn power(symbol: &str) -> u8 {
    match symbol {
        "|" => 1,
        "||" => 2,
        "&&" => 3,
        "==" | "!=" | "<" | "<=" | ">" | ">=" => 5,
        "[]" => 9,
        "*" => 20,
        "[?" => 21,
        "." => 40,
        "!" => 45,
        "{" => 50,
        "[" => 55,
        "(" => 60,
        _ => 0,
    }
}

fn unexpected(token: &Token) -> Error {
    Error::evaluation(match token {
        Token::End => "unexpected end".into(),
        Token::Name(name) | Token::QuotedName(name) => format!("unexpected name '{name}'"),
        Token::Literal(value) => format!("unexpected literal {value:?}"),
        Token::Number(number) => format!("unexpected number {number}, which needs backticks around it"),
        Token::Symbol(symbol) => format!("unexpected '{symbol}'"),
    })
}

pub(super) fn parse(mut tokens: Vec<Token>) -> Result<Query> {
    tokens.reverse();
    let mut parser = Parser { remaining: tokens, depth: 0 };
    let query = parser.expression(0)?;
    match parser.next() {
        Token::End => Ok(query),
        token => Err(unexpected(&token)),
    }
}

struct Parser {
    /// The next token is the last.
    remaining: Vec<Token>,
    depth: usize,
}

impl Parser {
    fn next(&mut self) -> Token {
        self.remaining.pop().unwrap_or(Token::End)
    }

    /// The symbol `ahead` tokens from here, or nothing if that is no symbol.
    fn symbol(&self, ahead: usize) -> &'static str {
        match self.remaining.iter().rev().nth(ahead) {
            Some(Token::Symbol(symbol)) => symbol,
            _ => "",
        }
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.symbol(0) == symbol && self.remaining.pop().is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<()> {
        if self.take(symbol) { Ok(()) } else { Err(unexpected(&self.next())) }
    }

    fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Result<Query>) -> Result<Query> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::limit(format!("nesting past the limit of {MAX_DEPTH} levels")));
        }
        let query = parse(self);
        self.depth -= 1;
        query
    }

    fn expression(&mut self, floor: u8) -> Result<Query> {
        let mut left = self.nested(Self::prefix)?;
        while power(self.symbol(0)) > floor {
            left = self.nested(|this| this.infix(left))?;
        }
        Ok(left)
    }

    fn prefix(&mut self) -> Result<Query> {
        Ok(match self.next() {
            Token::Literal(value) => Query::Literal(value),
            Token::Name(name) if self.take("(") => {
                let mut arguments = Vec::new();
                while !self.take(")") {
                    arguments.push(self.expression(0)?);
                    self.take(",");
                }
                Query::Function(name, arguments)
            }
            Token::Name(name) | Token::QuotedName(name) => Query::Field(name),
            Token::Symbol("@") => Query::Current,
            Token::Symbol("*") => self.project(Query::Values, "*")?,
            Token::Symbol("&") => Query::Reference(Box::new(self.expression(0)?)),
            Token::Symbol("!") => Query::Not(Box::new(self.expression(power("!"))?)),
            Token::Symbol("(") => self.expression(0).and_then(|inner| self.expect(")").map(|()| inner))?,
            Token::Symbol("{") => self.hash()?,
            Token::Symbol("[") if !self.is_at_index() => self.list()?,
            Token::Symbol(symbol @ ("[" | "[]" | "[?")) => self.bracket(symbol, false)?,
            token => return Err(unexpected(&token)),
        })
    }

    fn infix(&mut self, left: Query) -> Result<Query> {
        Ok(match self.next() {
            Token::Symbol(".") if self.take("*") => left.then(self.project(Query::Values, ".")?),
            Token::Symbol(".") => left.then(self.after_dot(power("."))?),
            Token::Symbol("|") => left.then(self.expression(power("|"))?),
            Token::Symbol(symbol @ ("[" | "[]" | "[?")) => {
                let selection = self.bracket(symbol, left.ends_in_index())?;
                left.then(selection)
            }
            Token::Symbol(symbol) if power(symbol) < power("[]") => {
                Query::Binary(symbol, Box::new([left, self.expression(power(symbol))?]))
            }
            token => return Err(unexpected(&token)),
        })
    }

    fn is_at_index(&self) -> bool {
        matches!(self.remaining.last(), Some(Token::Number(_)))
            || matches!((self.symbol(0), self.symbol(1)), (":", _) | ("*", "]"))
    }

    /// What follows an opening bracket that selects from a list.
    fn bracket(&mut self, opening: &'static str, after_index: bool) -> Result<Query> {
        if opening == "[]" {
            return self.project(Query::Flatten, opening);
        } else if opening == "[?" {
            let condition = self.expression(0)?;
            self.expect("]")?;
            return self.project(Query::Filter(Box::new(condition)), opening);
        } else if self.take("*") {
            self.expect("]")?;
            return self.project(Query::Current, "*");
        }
        let (mut bounds, mut colons) = ([None; 3], 0);
        loop {
            match (self.next(), bounds) {
                (Token::Number(number), _) if bounds[colons].is_none() => bounds[colons] = Some(number),
                (Token::Symbol(":"), _) if colons < 2 => colons += 1,
                // In the Python library, a slice that follows an index starts no projection.
                (Token::Symbol("]"), _) if colons > 0 && after_index => return Ok(Query::Slice(bounds)),
                (Token::Symbol("]"), _) if colons > 0 => return self.project(Query::Slice(bounds), "*"),
                (Token::Symbol("]"), [Some(index), ..]) => return Ok(Query::Index(index)),
                (token, _) => return Err(unexpected(&token)),
            }
        }
    }

    /// Applies what follows to each item that `source` gives, up to an operator no tighter than `operator`.
    fn project(&mut self, source: Query, operator: &str) -> Result<Query> {
        let each = match self.symbol(0) {
            symbol if power(symbol) < PROJECTION_STOP => Query::Current,
            "[" | "[?" => self.expression(power(operator))?,
            _ => self.expect(".").and_then(|()| self.after_dot(power(operator)))?,
        };
        Ok(source.then(Query::Project(Box::new(each))))
    }

    fn after_dot(&mut self, floor: u8) -> Result<Query> {
        match self.remaining.last() {
            Some(Token::Name(_) | Token::QuotedName(_) | Token::Symbol("*")) => self.expression(floor),
            Some(Token::Symbol("[")) => self.expect("[").and_then(|()| self.list()),
            _ => self.expect("{").and_then(|()| self.hash()),
        }
    }

    fn separated<T>(&mut self, close: &str, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while !self.take(close) {
            self.expect(",")?;
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn list(&mut self) -> Result<Query> {
        self.separated("]", |this| this.expression(0)).map(Query::List)
    }

    fn hash(&mut self) -> Result<Query> {
        let entry = |this: &mut Self| match this.next() {
            Token::Name(key) | Token::QuotedName(key) => Ok((key, this.expect(":").and_then(|()| this.expression(0))?)),
            token => Err(unexpected(&token)),
        };
        self.separated("}", entry).map(Query::Hash)
    }
}
