//! Blocks, statements, and the expressions that end in a block.

use super::habits::BRACES;
use super::{Failed, Parsed, Parser};
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::*;
use crate::syntax::lexer::Token;

impl<'a> Parser<'a> {
    pub(super) fn block(&mut self) -> Parsed<Expr<'a>> {
        if self.peek() != Token::OpenBrace {
            return Err(self.unexpected_with("`{`", self.habit().or(Some(BRACES))));
        }
        let open = self.advance().span;
        self.nested(true, |parser| {
            let mut statements = Vec::new();
            while !parser.eat(Token::CloseBrace) {
                if parser.has_given_up {
                    return Err(Failed);
                }
                if parser.peek() == Token::End || parser.is_at_item() {
                    return Err(parser.unclosed(open));
                }
                let start = parser.at;
                if !parser.eat(Token::Semicolon) {
                    match parser.statement() {
                        Ok(statement) => statements.push(statement),
                        Err(Failed) if parser.has_given_up => return Err(Failed),
                        Err(Failed) => parser.skip_statement(start)?,
                    }
                }
            }
            Ok(parser.node(open, ExprKind::Block(parser.bump.alloc_slice_copy(&statements))))
        })
    }

    fn unclosed(&mut self, open: Span) -> Failed {
        let error = Diagnostic::error("this block is never closed with `}`").label(open, "");
        if self.peek() == Token::End {
            return self.fail(error);
        }
        self.fail(error.label(self.span(), "it must end before this item, since items do not nest"))
    }

    /// Moves to the end of the statement that began at `start` and has just failed. Fails if the block ends first.
    fn skip_statement(&mut self, start: usize) -> Parsed<()> {
        let fault = std::mem::replace(&mut self.at, start);
        let (mut braces, mut brackets) = (0, 0);
        loop {
            let token = self.peek();
            match token {
                Token::End => return Err(Failed),
                _ if self.at >= fault && self.is_at_item() && self.starts_line() => return Err(Failed),
                Token::CloseBrace if braces == 0 => return Ok(()),
                Token::OpenBrace => braces += 1,
                Token::CloseBrace => braces -= 1,
                Token::OpenParen | Token::OpenBracket => brackets += 1,
                Token::CloseParen | Token::CloseBracket => brackets -= 1,
                _ => {}
            }
            self.at += 1;
            let is_end = match token {
                Token::Semicolon => brackets <= 0 || self.starts_line(),
                Token::CloseBrace => brackets <= 0 && self.starts_line() && self.peek() != Token::Else,
                _ => false,
            };
            if is_end && braces == 0 && self.at > fault {
                return Ok(());
            }
        }
    }

    fn statement(&mut self) -> Parsed<Statement<'a>> {
        let mut labels = Vec::new();
        while self.eat(Token::At) {
            labels.push(self.expect(Token::Name, "the name of a label")?);
        }
        let start = self.span();
        let kind = match self.peek() {
            Token::Let => {
                self.advance();
                let pattern = self.pattern()?;
                let ty = self.ty_after(Token::Colon)?;
                let value = self.eat(Token::Equals).then(|| self.expr()).transpose()?;
                self.semicolon()?;
                StatementKind::Let(self.bump.alloc(Let { pattern, ty, value }))
            }
            Token::Const => StatementKind::Const(self.constant()?),
            _ => {
                let ends_in_block = self.is_at_block_expr();
                let expr = if ends_in_block { self.block_expr()? } else { self.expr()? };
                if self.peek() == Token::CloseBrace || ends_in_block && self.peek() != Token::Semicolon {
                    StatementKind::Bare(expr)
                } else {
                    self.semicolon()?;
                    StatementKind::Discard(expr)
                }
            }
        };
        Ok(Statement { labels: self.bump.alloc_slice_copy(&labels), kind, span: self.since(start) })
    }

    /// One that is missing at the end of a line is reported, and parsing goes on as if it were there.
    pub(super) fn semicolon(&mut self) -> Parsed<()> {
        if self.eat(Token::Semicolon) || self.peek() == Token::End && self.depth > 0 {
            return Ok(());
        }
        if !self.starts_line() {
            return Err(self.unexpected("`;`"));
        }
        let last = self.previous().1;
        self.fail(Diagnostic::error("expected `;`").label(Span { start: last.end, ..last }, "add `;` here"));
        Ok(())
    }

    fn pattern(&mut self) -> Parsed<Pattern<'a>> {
        let start = self.span();
        if self.eat(Token::OpenParen) {
            return self.parenthesised(Self::pattern, |parser, fields| Pattern::Tuple(fields, parser.since(start)));
        }
        let is_mut = self.eat(Token::Mut);
        Ok(Pattern::Name { name: self.name()?, is_mut })
    }

    pub(super) fn is_at_block_expr(&self) -> bool {
        matches!(self.peek(), Token::OpenBrace | Token::If | Token::While | Token::Loop | Token::For)
    }

    pub(super) fn block_expr(&mut self) -> Parsed<Expr<'a>> {
        let (keyword, start) = self.token_at(self.at);
        if keyword == Token::OpenBrace {
            return self.block();
        }
        self.advance();
        let kind = self.scoped(|parser| {
            Ok(match keyword {
                Token::If => {
                    let (test, then) = (parser.head()?, parser.block()?);
                    let otherwise = match parser.eat(Token::Else) {
                        true if parser.peek() == Token::If => Some(parser.nested(true, Self::block_expr)?),
                        true => Some(parser.block()?),
                        false => None,
                    };
                    ExprKind::If { test, then, otherwise }
                }
                Token::While => ExprKind::While { test: Some(parser.head()?), body: parser.block()? },
                Token::Loop => ExprKind::While { test: None, body: parser.block()? },
                _ => ExprKind::For(parser.clauses()?, parser.block()?),
            })
        })?;
        Ok(self.node(start, kind))
    }

    /// An expression that a block follows.
    fn head(&mut self) -> Parsed<Expr<'a>> {
        self.nested(false, Self::expr)
    }

    /// Parses what follows `for`. Each clause after the first is one more level, until the enclosing scope ends.
    pub(super) fn clauses(&mut self) -> Parsed<&'a [Clause<'a>]> {
        let mut clauses = Vec::new();
        loop {
            if self.peek() != Token::Name || self.ahead(1) != Token::In {
                self.eat(Token::Name);
                let help = "a loop is written `for i in 0..n { … }`, and a nest `for y in 0..n, x in 0..m { … }`";
                return Err(self.unexpected_with("a name and `in`", Some(help)));
            }
            let name = self.advance();
            self.advance();
            let range = self.head()?;
            clauses.push(Clause { name, range, span: self.since(name.span) });
            if !self.eat(Token::Comma) {
                return Ok(self.bump.alloc_slice_copy(&clauses));
            }
            self.deepen()?;
        }
    }
}
