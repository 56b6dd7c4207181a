//! Recursive descent. After an error it goes on at the next statement or item.

mod expr;
mod habits;
mod item;
mod statement;

use bumpalo::Bump;

use super::ast::{Item, Name};
use super::lexer::{Token, tokenize};
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, Span};

/// How deep expressions, blocks, loops, types and patterns may nest. It bounds all recursion over the tree.
pub const MAX_NESTING: usize = 256;
/// How many errors one run reports.
pub const MAX_ERRORS: usize = 20;

/// Gives the items that parsed, and the errors.
pub fn parse<'a>(bump: &'a Bump, text: &str, file: FileId) -> (Vec<Item<'a>>, Vec<Diagnostic>) {
    let (text, tokens) = (&*bump.alloc_str(text), tokenize(text, file));
    let mut parser =
        Parser { bump, text, tokens, at: 0, depth: 0, allows_struct: true, errors: Vec::new(), has_given_up: false };
    (parser.items(), parser.errors)
}

struct Parser<'a> {
    bump: &'a Bump,
    text: &'a str,
    tokens: Vec<(Token, Span)>,
    at: usize,
    depth: usize,
    /// False where `name {` opens the block of an `if` or a loop.
    allows_struct: bool,
    errors: Vec<Diagnostic>,
    has_given_up: bool,
}

/// An error that has been recorded.
struct Failed;

type Parsed<T> = Result<T, Failed>;

impl<'a> Parser<'a> {
    fn token_at(&self, place: usize) -> (Token, Span) {
        self.tokens[place.min(self.tokens.len() - 1)]
    }

    fn peek(&self) -> Token {
        self.ahead(0)
    }

    fn ahead(&self, by: usize) -> Token {
        self.token_at(self.at + by).0
    }

    fn span(&self) -> Span {
        self.token_at(self.at).1
    }

    fn previous(&self) -> (Token, Span) {
        self.token_at(self.at.saturating_sub(1))
    }

    /// From `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.previous().1)
    }

    fn text_of(&self, span: Span) -> &'a str {
        &self.text[span.start as usize..span.end as usize]
    }

    fn starts_line(&self) -> bool {
        self.text.get(self.previous().1.end as usize..self.span().start as usize).is_none_or(|gap| gap.contains('\n'))
    }

    fn advance(&mut self) -> Name<'a> {
        let span = self.span();
        self.at += usize::from(self.peek() != Token::End);
        Name { text: self.text_of(span), span }
    }

    fn eat(&mut self, token: Token) -> bool {
        let is_there = self.peek() == token;
        self.at += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, token: Token, wanted: &str) -> Parsed<Name<'a>> {
        if self.peek() == token { Ok(self.advance()) } else { Err(self.unexpected(wanted)) }
    }

    fn name(&mut self) -> Parsed<Name<'a>> {
        self.expect(Token::Name, "a name")
    }

    fn fail(&mut self, error: Diagnostic) -> Failed {
        let is_repeated = self.errors.last().is_some_and(|last| last.labels[0].0 == error.labels[0].0);
        if !self.has_given_up && !is_repeated {
            self.errors.push(error);
        }
        self.has_given_up |= self.errors.len() >= MAX_ERRORS;
        Failed
    }

    fn refuse(&mut self, span: Span, message: &str, help: &str) -> Failed {
        self.fail(Diagnostic::error(message).label(span, "").help(help))
    }

    fn unexpected(&mut self, wanted: &str) -> Failed {
        let help = self.habit();
        self.unexpected_with(wanted, help)
    }

    fn unexpected_with(&mut self, wanted: &str, help: Option<&str>) -> Failed {
        let (mut span, text) = (self.span(), self.text_of(self.span()));
        let message = match self.peek() {
            Token::End => format!("expected {wanted}, found the end of the file"),
            Token::UnclosedComment => "this comment is never closed with `*/`".into(),
            Token::Invalid if text.starts_with('"') => "this string is never closed with `\"`".into(),
            Token::Text => format!("expected {wanted}, found a string"),
            Token::Reserved => format!("expected {wanted}, found the reserved word `{text}`"),
            Token::Invalid if !text.is_ascii() => format!("expected {wanted}, found `{}`", text.escape_unicode()),
            _ => format!("expected {wanted}, found `{text}`"),
        };
        if text.contains('\n') {
            span.end = span.start + 1;
        }
        self.fail(Diagnostic { help: help.map(String::from), ..Diagnostic::error(message).label(span, "") })
    }

    /// Goes one level deeper, until the enclosing `nested` ends.
    fn deepen(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_NESTING {
            let message = format!("the code is nested more than {MAX_NESTING} deep");
            self.refuse(self.span(), &message, "move inner parts into variables or functions");
            self.has_given_up = true;
            return Err(Failed);
        }
        Ok(())
    }

    /// Runs `parse`, and then forgets the levels that it added.
    fn scoped<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let outer = (self.depth, self.allows_struct);
        let result = parse(self);
        (self.depth, self.allows_struct) = outer;
        result
    }

    fn nested<T>(&mut self, allows_struct: bool, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.scoped(|parser| {
            parser.allows_struct = allows_struct;
            parser.deepen()?;
            parse(parser)
        })
    }

    /// Parses elements between commas up to `close`, and takes that too.
    fn list<T: Copy>(&mut self, close: Token, element: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<&'a [T]> {
        self.nested(true, |parser| parser.rest_of_list(Vec::new(), close, element))
    }

    /// Goes on with a list of which `elements` have been parsed.
    fn rest_of_list<T: Copy>(
        &mut self,
        mut elements: Vec<T>,
        close: Token,
        mut element: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<&'a [T]> {
        while self.peek() != close && (elements.is_empty() || self.eat(Token::Comma)) && self.peek() != close {
            elements.push(element(self)?);
        }
        let wanted = match close {
            Token::CloseParen => "`,` or `)`",
            Token::CloseBracket => "`,` or `]`",
            Token::CloseBrace => "`,` or `}`",
            _ => "`,` or `>`",
        };
        self.expect(close, wanted)?;
        Ok(self.bump.alloc_slice_copy(&elements))
    }

    /// Parses what follows `(`: one element in brackets, or a tuple for `make_tuple`.
    fn parenthesised<T: Copy + 'a>(
        &mut self,
        element: impl FnMut(&mut Self) -> Parsed<T>,
        make_tuple: impl FnOnce(&Self, &'a [T]) -> T,
    ) -> Parsed<T> {
        match self.list(Token::CloseParen, element)? {
            [only] if self.tokens[self.at - 2].0 != Token::Comma => Ok(*only),
            elements => Ok(make_tuple(self, elements)),
        }
    }
}
