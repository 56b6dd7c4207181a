//! Reads the text of a schedule. Commands and macros are looked up here; functions and labels only when it runs.

use std::sync::Arc;

use logos::Logos;

use super::Argument;
use super::table::{self, Entry};
use crate::diagnostic::Diagnostic;
use crate::ir::{FastMap, FastSet};
use crate::passes::Outcome;
use crate::source::{FileId, Sources, Span};

/// How deep blocks may nest, those of the macros that they use included.
pub const MAX_NESTING: usize = 256;

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub(super) statements: Vec<Statement>,
    /// All that it asks about.
    pub(super) features: FastSet<Arc<str>>,
}

#[derive(Clone, Debug)]
pub(super) struct Name {
    pub text: Arc<str>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(super) struct Statement {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Command { binding: Option<Name>, entry: &'static Entry, arguments: Vec<Expr>, selections: Vec<Expr> },
    Let(Name, Expr),
    Fixpoint(Vec<Statement>),
    If { feature: Arc<str>, is_wanted: bool, then: Vec<Statement>, otherwise: Vec<Statement> },
    Expand(Arc<Macro>, Vec<Expr>),
}

#[derive(Debug)]
pub(super) struct Macro {
    pub params: Vec<Name>,
    pub body: Vec<Statement>,
    depth: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Expr {
    pub start: Start,
    pub suffixes: Vec<Suffix>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(super) enum Start {
    All,
    Literal(Argument),
    Name(Name),
}

#[derive(Clone, Debug)]
pub(super) enum Suffix {
    Field(Name),
    Label(Name),
    Nest(usize),
}

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\f]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
enum Token {
    #[regex(r"[\p{XID_Start}_][\p{XID_Continue}-]*")]
    Name,
    #[regex("-?[0-9]+")]
    Number,
    #[regex(r#""[^"\n]*""#)]
    Text,
    #[regex(r"[\[\](){},;=!*@#.]")]
    Mark,
    Invalid,
    End,
}

/// Gives the first error.
pub fn parse(sources: &Sources, file: FileId) -> Outcome<Script> {
    let text = sources.file(file).map_or("", |file| &file.text);
    let span = |start: usize, end: usize| Span { file, start: start as u32, end: end as u32 };
    let tokens = Token::lexer(text).spanned();
    let tokens = tokens.map(|(token, bytes)| (token.unwrap_or(Token::Invalid), span(bytes.start, bytes.end)));
    let tokens = tokens.chain([(Token::End, span(text.trim_end().len(), text.trim_end().len()))]).collect();
    let mut parser = Parser { sources, tokens, next: 0, depth: 0, deepest: 0, known: Known::default() };
    let mut statements = Vec::new();
    while parser.peek(0).0 != Token::End {
        if parser.eat("macro") { parser.define_macro()? } else { statements.push(parser.statement()?) }
    }
    Ok(Script { statements, features: parser.known.features })
}

struct Parser<'s> {
    sources: &'s Sources,
    tokens: Vec<(Token, Span)>,
    next: usize,
    depth: usize,
    /// The greatest depth since a macro's definition began.
    deepest: usize,
    known: Known,
}

#[derive(Default)]
struct Known {
    macros: FastMap<Arc<str>, Arc<Macro>>,
    features: FastSet<Arc<str>>,
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> (Token, Span) {
        self.tokens[(self.next + ahead).min(self.tokens.len() - 1)]
    }

    fn text(&self, ahead: usize) -> &'s str {
        self.sources.text(self.peek(ahead).1)
    }

    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.next - 1].1)
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_there = self.text(0) == text;
        self.next += usize::from(is_there);
        is_there
    }

    fn unexpected(&self, wanted: &str) -> Diagnostic {
        let (token, span) = self.peek(0);
        let found = if token == Token::End { "the end of the schedule".into() } else { format!("`{}`", self.text(0)) };
        Diagnostic::error(format!("expected {wanted}, and found {}", found.replace(char::is_control, "?")))
            .label(span, "")
    }

    fn expect(&mut self, text: &str) -> Outcome {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&format!("`{text}`"))) }
    }

    fn take(&mut self, token: Token, wanted: &str) -> Outcome<Name> {
        if self.peek(0).0 != token {
            return Err(self.unexpected(wanted));
        }
        let name = Name { text: self.text(0).into(), span: self.peek(0).1 };
        self.next += 1;
        Ok(name)
    }

    fn number<T: std::str::FromStr>(&mut self, wanted: &str) -> Outcome<T> {
        let Name { text, span } = self.take(Token::Number, wanted)?;
        text.parse().map_err(|_| Diagnostic::error(format!("`{text}` is out of range")).label(span, ""))
    }

    /// Items with commas between, up to and with the closing bracket.
    fn list<T>(&mut self, close: &str, item: impl Fn(&mut Self) -> Outcome<T>) -> Outcome<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") && self.text(0) != close {
                return Err(self.unexpected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn reach(&mut self, depth: usize, span: Span) -> Outcome {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_NESTING {
            return Err(Diagnostic::error(format!("this is nested more than {MAX_NESTING} deep")).label(span, ""));
        }
        Ok(())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        self.depth += 1;
        self.reach(self.depth, self.peek(0).1)?;
        let inner = read(self)?;
        self.depth -= 1;
        Ok(inner)
    }

    fn block(&mut self) -> Outcome<Vec<Statement>> {
        self.nested(|this| {
            this.expect("{")?;
            std::iter::from_fn(|| (!this.eat("}")).then(|| this.statement())).collect()
        })
    }

    /// A macro is known only after its body, so none can expand itself.
    fn define_macro(&mut self) -> Outcome {
        let name = self.take(Token::Name, "the macro's name")?;
        self.expect("!").and_then(|()| self.expect("("))?;
        let params = self.list(")", |this| this.take(Token::Name, "the name of a parameter"))?;
        self.deepest = 0;
        let body = self.block()?;
        let earlier =
            self.known.macros.insert(name.text.clone(), Arc::new(Macro { params, body, depth: self.deepest }));
        let twice = || Diagnostic::error(format!("the macro `{}!` is defined twice", name.text)).label(name.span, "");
        earlier.map_or(Ok(()), |_| Err(twice()))
    }

    fn statement(&mut self) -> Outcome<Statement> {
        let start = self.peek(0).1;
        if self.eat("fixpoint") {
            return Ok(Statement { kind: Kind::Fixpoint(self.block()?), span: start });
        }
        if self.eat("if") {
            return Ok(Statement { kind: self.branch()?, span: start });
        }
        if self.eat("macro") {
            return Err(Diagnostic::error("a macro must be defined outside any block").label(start, ""));
        }
        let kind = if self.eat("let") {
            let name = self.take(Token::Name, "a name")?;
            self.expect("=")?;
            if ["(", "["].contains(&self.text(1)) { self.command(Some(name))? } else { Kind::Let(name, self.expr()?) }
        } else if self.text(1) == "!" {
            self.expansion()?
        } else {
            self.command(None)?
        };
        let span = self.since(start);
        if !self.eat(";") {
            return Err(Diagnostic::error("this must end with `;`").label(span, ""));
        }
        Ok(Statement { kind, span })
    }

    fn branch(&mut self) -> Outcome<Kind> {
        let is_wanted = !self.eat("!");
        self.expect("feature").and_then(|()| self.expect("("))?;
        let feature: Arc<str> = self.take(Token::Text, "a name in double quotes")?.text.trim_matches('"').into();
        self.known.features.insert(feature.clone());
        self.expect(")")?;
        let then = self.block()?;
        let otherwise = match self.eat("else") {
            false => Vec::new(),
            true if self.text(0) == "if" => vec![self.nested(Self::statement)?],
            true => self.block()?,
        };
        Ok(Kind::If { feature, is_wanted, then, otherwise })
    }

    fn expansion(&mut self) -> Outcome<Kind> {
        let Name { text, span } = self.take(Token::Name, "a command")?;
        let Some(found) = self.known.macros.get(&text).cloned() else {
            let error = Diagnostic::error(format!("no macro `{text}!` is defined before this")).label(span, "");
            return Err(error.suggest(&text, self.known.macros.keys()));
        };
        self.expect("!").and_then(|()| self.expect("("))?;
        let arguments = self.list(")", Self::expr)?;
        if arguments.len() != found.params.len() {
            let params: Vec<&str> = found.params.iter().map(|param| &*param.text).collect();
            let error = Diagnostic::error(format!("this macro is used as `{text}!({})`", params.join(", ")));
            return Err(error.label(self.since(span), ""));
        }
        self.reach(self.depth + found.depth, span)?;
        Ok(Kind::Expand(found, arguments))
    }

    fn command(&mut self, binding: Option<Name>) -> Outcome<Kind> {
        let Name { text, span } = self.take(Token::Name, "a command")?;
        let entry = table::find(&text).map_err(|error| match self.known.macros.contains_key(&text) {
            true => error.label(span, "").help(format!("the macro is used as `{text}!(…)`")),
            false => error.label(span, ""),
        })?;
        let arguments = if self.eat("[") { self.list("]", Self::expr)? } else { Vec::new() };
        if arguments.len() != entry.params.len() {
            return Err(entry.misuse().label(self.since(span), ""));
        }
        self.expect("(")?;
        let selections = self.list(")", Self::expr)?;
        if selections.is_empty() {
            let error = Diagnostic::error(format!("`{text}` needs a selection")).label(self.since(span), "");
            return Err(error.help("`*` selects everything"));
        }
        Ok(Kind::Command { binding, entry, arguments, selections })
    }

    fn expr(&mut self) -> Outcome<Expr> {
        let (token, first) = self.peek(0);
        let start = match self.text(0) {
            _ if self.eat("*") => Start::All,
            word @ ("true" | "false") if self.eat(word) => Start::Literal(Argument::Bool(word == "true")),
            _ if token == Token::Number => Start::Literal(Argument::Int(self.number("a number")?)),
            _ => Start::Name(self.take(Token::Name, "a selection or an argument")?),
        };
        let mut suffixes = Vec::new();
        loop {
            suffixes.push(match () {
                () if self.eat(".") => Suffix::Field(self.take(Token::Name, "the name of a field")?),
                () if self.eat("@") => Suffix::Label(self.take(Token::Name, "a label")?),
                () if self.eat("#") => Suffix::Nest(self.number("the place of a loop nest")?),
                () => return Ok(Expr { start, suffixes, span: self.since(first) }),
            });
        }
    }
}
