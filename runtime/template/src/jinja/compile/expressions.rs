//! Turns minijinja's expressions into ours. Literals are read again from the source, by Jinja2's rules.

use minijinja::machinery::{Span, ast};

use super::Kind;
use super::lower::Lowering;
use super::prepare::CALL;
use crate::analysis::Guard;
use crate::jinja::library;
use crate::jinja::tree::{Apply, Arguments, Expr, Name, Slot};
use crate::python::operators::{self, Comparison, Operator};
use crate::python::strings::is_space;
use crate::python::{literal, mutation};
use crate::{Error, ErrorKind, List, PluginKind, Read, ReadSite, Result, Text, Undefined, Value};

impl Lowering<'_> {
    fn intern(&mut self, name: &str) -> Text {
        self.names.get(name).cloned().unwrap_or_else(|| {
            let text = Text::role(name);
            self.names.insert(text.clone());
            text
        })
    }

    pub(super) fn name(&mut self, name: &str, span: Span) -> Name {
        let site = ReadSite(self.seed.wrapping_add(span.start_offset.into()));
        let read = Read { name: self.intern(name), site, defaulted_in_file: false };
        Name { read, slot: Slot::default(), line: self.enter(span), guard: Guard::None }
    }

    fn boxed(&mut self, parsed: &ast::Expr<'_>) -> Result<Box<Expr>> {
        self.expression(parsed).map(Box::new)
    }

    fn all(&mut self, parsed: &[ast::Expr<'_>]) -> Result<Vec<Expr>> {
        parsed.iter().map(|item| self.expression(item)).collect()
    }

    fn or_constant(&mut self, parsed: Option<&ast::Expr<'_>>, absent: impl FnOnce() -> Value) -> Result<Expr> {
        parsed.map_or_else(|| Ok(Expr::Constant(absent())), |parsed| self.expression(parsed))
    }

    pub(super) fn expression(&mut self, parsed: &ast::Expr<'_>) -> Result<Expr> {
        use ast::Expr as Parsed;
        match parsed {
            Parsed::Var(node) => Ok(Expr::Name(self.name(self.source(node.span()), node.span()))),
            Parsed::Const(node) => self.constant(node.span()).map(Expr::Constant),
            Parsed::List(node) => self.all(&node.items).map(|items| fold(items, Value::List, Expr::List)),
            Parsed::Tuple(node) => self.all(&node.items).map(|items| fold(items, Value::Tuple, Expr::Tuple)),
            Parsed::Map(node) => self.map(node),
            Parsed::GetAttr(node) => {
                self.findings.mutates |= mutation::is_mutator(node.name);
                Ok(Expr::Attribute(self.boxed(&node.expr)?, self.intern(node.name), Guard::None))
            }
            Parsed::GetItem(node) => {
                Ok(Expr::Item(self.boxed(&node.expr)?, self.boxed(&node.subscript_expr)?, Guard::None))
            }
            Parsed::Slice(node) => self.slice(node),
            Parsed::UnaryOp(node) => self.unary(node),
            Parsed::BinOp(node) => self.binary(node),
            Parsed::Compare(node) => self.comparisons(node),
            Parsed::IfExpr(node) => self.inline_if(node),
            Parsed::Filter(node) => {
                self.apply(PluginKind::Filter, node.name, node.expr.as_ref(), &node.args, node.span())
            }
            Parsed::Test(node) => self.apply(PluginKind::Test, node.name, Some(&node.expr), &node.args, node.span()),
            Parsed::Call(node) => self.call(node),
        }
    }

    fn constant(&mut self, span: Span) -> Result<Value> {
        self.enter(span);
        let source = self.source(span);
        let value = match source {
            "true" | "True" => Some(true.into()),
            "false" | "False" => Some(false.into()),
            "none" | "None" => Some(Value::None),
            _ if source.starts_with(['\'', '"']) => self.strings(source).map(|text| {
                let text = Text::role(&text);
                if text.has_template_syntax() {
                    self.findings.quoted_templates.extend([&text, " "]);
                }
                text.into()
            }),
            _ => literal::number(source).filter(|_| !source.ends_with('.')),
        };
        value.ok_or_else(|| Error::syntax(format!("template syntax error: {source} is not a valid literal")))
    }

    /// One or more string literals in a row.
    fn strings(&self, mut source: &str) -> Option<String> {
        let mut text = String::new();
        while let Some(quote) = source.get(..1) {
            let (inside, rest) = literal::split_string(&source[1..], quote)?;
            text += &literal::unescape_jinja(&inside.replace('\n', self.syntax.newline()))?;
            source = rest.trim_start_matches(is_space);
        }
        Some(text)
    }

    fn map(&mut self, node: &ast::Map<'_>) -> Result<Expr> {
        let entries: Vec<_> = self.all(&node.keys)?.into_iter().zip(self.all(&node.values)?).collect();
        let constant = entries.iter().map(|entry| match entry {
            (Expr::Constant(key @ Value::Text(_)), Expr::Constant(value)) => Some((key, value)),
            _ => None,
        });
        Ok(constant.collect::<Option<_>>().map_or(Expr::Map(entries), |map| Expr::Constant(Value::Map(map))))
    }

    fn slice(&mut self, node: &ast::Slice<'_>) -> Result<Expr> {
        let subject = self.expression(&node.expr)?;
        let [start, stop, step] =
            [&node.start, &node.stop, &node.step].map(|bound| self.or_constant(bound.as_ref(), Value::default));
        Ok(Expr::Slice(Box::new([subject, start?, stop?, step?])))
    }

    fn inline_if(&mut self, node: &ast::IfExpr<'_>) -> Result<Expr> {
        let no_else = || {
            let error = Error::new(ErrorKind::Undefined, "an inline if was false and has no else");
            Value::Undefined(Undefined::lenient(error))
        };
        let (test, then) = (self.expression(&node.test_expr)?, self.expression(&node.true_expr)?);
        Ok(Expr::If(Box::new([test, then, self.or_constant(node.false_expr.as_ref(), no_else)?])))
    }

    fn unary(&mut self, node: &ast::Spanned<ast::UnaryOp<'_>>) -> Result<Expr> {
        let operand = self.boxed(&node.expr)?;
        Ok(match (&node.op, &*operand) {
            (ast::UnaryOpKind::Not, _) => Expr::Not(operand),
            _ if self.source(node.span()).starts_with('+') => Expr::Positive(operand),
            (_, Expr::Constant(number)) if number.is_number() => Expr::Constant(operators::negative(number)?),
            _ => Expr::Negative(operand),
        })
    }

    fn binary(&mut self, node: &ast::BinOp<'_>) -> Result<Expr> {
        use ast::BinOpKind as Kind;
        let (left, right) = (self.boxed(&node.left)?, self.boxed(&node.right)?);
        let compare = |comparison, left, right: Box<Expr>| Expr::Compare(left, vec![(comparison, *right)]);
        Ok(match node.op {
            Kind::Eq => compare(Comparison::Equal, left, right),
            Kind::Ne => compare(Comparison::NotEqual, left, right),
            Kind::Lt => compare(Comparison::Less, left, right),
            Kind::Lte => compare(Comparison::LessOrEqual, left, right),
            Kind::Gt => compare(Comparison::Greater, left, right),
            Kind::Gte => compare(Comparison::GreaterOrEqual, left, right),
            Kind::In => compare(Comparison::In, left, right),
            Kind::ScAnd => Expr::And(left, right),
            Kind::ScOr => Expr::Or(left, right),
            Kind::Add => Expr::Binary(Operator::Add, left, right),
            Kind::Sub => Expr::Binary(Operator::Subtract, left, right),
            Kind::Mul => Expr::Binary(Operator::Multiply, left, right),
            Kind::Div => Expr::Binary(Operator::Divide, left, right),
            Kind::FloorDiv => Expr::Binary(Operator::FloorDivide, left, right),
            Kind::Rem => Expr::Binary(Operator::Remainder, left, right),
            Kind::Pow => Expr::Binary(Operator::Power, left, right),
            Kind::Concat => {
                let mut parts = match *left {
                    Expr::Concat(parts) => parts,
                    first => vec![first],
                };
                parts.push(*right);
                Expr::Concat(parts)
            }
        })
    }

    fn comparisons(&mut self, node: &ast::Compare<'_>) -> Result<Expr> {
        use ast::CompareOpKind as Kind;
        let first = self.boxed(&node.expr)?;
        let rest = node.ops.iter().map(|step| {
            let comparison = match step.op {
                Kind::Eq => Comparison::Equal,
                Kind::Ne => Comparison::NotEqual,
                Kind::Lt => Comparison::Less,
                Kind::Lte => Comparison::LessOrEqual,
                Kind::Gt => Comparison::Greater,
                Kind::Gte => Comparison::GreaterOrEqual,
                Kind::In => Comparison::In,
                Kind::NotIn => Comparison::NotIn,
            };
            Ok((comparison, self.expression(&step.expr)?))
        });
        Ok(Expr::Compare(first, rest.collect::<Result<_>>()?))
    }

    fn apply(
        &mut self,
        kind: PluginKind,
        name: &str,
        subject: Option<&ast::Expr<'_>>,
        arguments: &[ast::CallArg<'_>],
        span: Span,
    ) -> Result<Expr> {
        let mut subject = subject.map_or(Ok(Expr::Captured), |subject| self.expression(subject))?;
        if name == CALL {
            return Ok(Expr::Call(Box::new(subject), Box::new(self.arguments(arguments)?)));
        }
        let name = self.intern(&name.replace(char::is_whitespace, ""));
        let (native, line) = (library::find(kind, &name), self.enter(span));
        match (kind, native.map(|native| native.name)) {
            (PluginKind::Filter, Some("default" | "d")) => self.guard(&mut subject, Guard::Default),
            (PluginKind::Test, Some("defined" | "undefined")) => self.guard(&mut subject, Guard::DefinedTest),
            (_, None) => self.findings.foreign.push((kind, name.clone(), line)),
            _ => {}
        }
        Ok(Expr::Apply(Box::new(Apply { kind, name, native, subject, arguments: self.arguments(arguments)?, line })))
    }

    /// Notes on a variable, and on the keys below it, that an undefined result is expected.
    fn guard(&self, expression: &mut Expr, guard: Guard) {
        match expression {
            Expr::Name(name) => {
                name.guard = guard;
                name.read.defaulted_in_file = guard == Guard::Default && self.kind != Kind::Inline;
            }
            Expr::Attribute(subject, _, own) | Expr::Item(subject, _, own) => {
                *own = guard;
                self.guard(subject, guard);
            }
            _ => {}
        }
    }

    pub(super) fn call(&mut self, node: &ast::Call<'_>) -> Result<Expr> {
        let (callee, arguments) = (self.expression(&node.expr)?, Box::new(self.arguments(&node.args)?));
        Ok(match callee {
            Expr::Attribute(subject, name, _) => Expr::Method(subject, name, arguments),
            callee => Expr::Call(Box::new(callee), arguments),
        })
    }

    pub(super) fn arguments(&mut self, parsed: &[ast::CallArg<'_>]) -> Result<Arguments> {
        let mut arguments = Arguments::default();
        for argument in parsed {
            match argument {
                ast::CallArg::Pos(value) if arguments.star.is_none() => {
                    arguments.positional.push(self.expression(value)?)
                }
                ast::CallArg::Kwarg(name, value)
                    if arguments.keywords.iter().all(|(other, _)| other.as_str() != *name) =>
                {
                    arguments.keywords.push((self.intern(name), self.expression(value)?));
                }
                ast::CallArg::PosSplat(value) if arguments.star.is_none() => {
                    arguments.star = Some(self.expression(value)?)
                }
                ast::CallArg::KwargSplat(value) if arguments.double_star.is_none() => {
                    arguments.double_star = Some(self.expression(value)?);
                }
                _ => return Err(Error::syntax("template syntax error: an argument is repeated or out of order")),
            }
        }
        Ok(arguments)
    }
}

/// A list or tuple of constants is a constant.
fn fold(items: Vec<Expr>, constant: fn(List) -> Value, computed: fn(Vec<Expr>) -> Expr) -> Expr {
    let values = items.iter().map(|item| match item {
        Expr::Constant(value) => Some(value),
        _ => None,
    });
    values.collect::<Option<List>>().map_or_else(|| computed(items), |values| Expr::Constant(constant(values)))
}
