//! Items and types.

use super::{Parsed, Parser};
use crate::syntax::ast::*;
use crate::syntax::lexer::Token;

const ARRAY_TYPES: &str = "an array type gives its element and lengths, as in `fn f<n, m>(a: f32[n, m])`";

impl<'a> Parser<'a> {
    pub(super) fn items(&mut self) -> Vec<Item<'a>> {
        let mut items = Vec::new();
        while self.peek() != Token::End && !self.has_given_up {
            let start = self.at;
            match self.item() {
                Ok(item) => items.push(item),
                Err(_) => self.skip_item(start),
            }
        }
        items
    }

    pub(super) fn is_at_item(&self) -> bool {
        matches!(self.peek(), Token::Fn | Token::Pub | Token::Struct | Token::Use)
    }

    fn skip_item(&mut self, start: usize) {
        self.at = self.at.max(start + 1);
        while self.peek() != Token::End && !(self.is_at_item() && self.starts_line()) {
            self.at += 1;
        }
    }

    fn item(&mut self) -> Parsed<Item<'a>> {
        let is_pub = self.eat(Token::Pub);
        match self.peek() {
            Token::Fn => Ok(Item::Function(self.bump.alloc(self.function(is_pub)?))),
            Token::Const => Ok(Item::Const(self.constant()?)),
            Token::Struct => {
                self.advance();
                let name = self.name()?;
                self.expect(Token::OpenBrace, "`{`")?;
                let fields = self.list(Token::CloseBrace, |parser| {
                    parser.eat(Token::Pub);
                    parser.typed_name()
                })?;
                Ok(Item::Struct(self.bump.alloc(Struct { name, fields })))
            }
            Token::Use => {
                self.advance();
                let name = self.name()?;
                if !self.eat(Token::Semicolon) {
                    return Err(self.unexpected_with("`;`", Some("`use name;` brings in every item of `name.tn`")));
                }
                Ok(Item::Use(name))
            }
            _ => {
                let help = self.habit().or(Some("code stands in a function, as in `pub fn f(x: f32) -> f32 { x }`"));
                Err(self.unexpected_with("`fn`, `const`, `struct` or `use`", help))
            }
        }
    }

    pub(super) fn constant(&mut self) -> Parsed<&'a Const<'a>> {
        self.advance();
        let name = self.name()?;
        let ty = self.ty_after(Token::Colon)?;
        self.expect(Token::Equals, "`=`")?;
        let value = self.expr()?;
        self.semicolon()?;
        Ok(self.bump.alloc(Const { name, ty, value }))
    }

    fn function(&mut self, is_pub: bool) -> Parsed<Function<'a>> {
        self.advance();
        let name = self.name()?;
        let has_generics = self.eat(Token::Binary(Operator::Lt));
        let generics = if has_generics { self.list(Token::Binary(Operator::Gt), Self::generic)? } else { &[] };
        self.expect(Token::OpenParen, "`(`")?;
        let params = self.list(Token::CloseParen, |parser| {
            let is_mut = parser.eat(Token::Mut);
            let (name, ty) = parser.typed_name()?;
            let default = parser.eat(Token::Equals).then(|| parser.expr()).transpose()?;
            Ok(Param { name, is_mut, ty, default })
        })?;
        if matches!(self.peek(), Token::Name | Token::Colon) {
            return Err(self.unexpected_with("`->` or `{`", Some("a result type follows an arrow, as in `-> f32`")));
        }
        let result = self.ty_after(Token::Arrow)?;
        Ok(Function { name, is_pub, generics, params, result, body: self.block()? })
    }

    fn generic(&mut self) -> Parsed<Generic<'a>> {
        let is_const = self.eat(Token::Const);
        let name = self.name()?;
        if self.peek() == Token::Colon {
            let help = "write `<T, n, const k>`: a capital makes a type, and any other name is an `i32` size";
            return Err(self.refuse(self.span(), "generics have no bounds or types", help));
        }
        let kind = match (is_const, name.text.starts_with(char::is_uppercase)) {
            (true, true) => {
                let help = format!("write `const {}`", name.text.to_lowercase());
                return Err(self.refuse(name.span, "a generic that starts with a capital is a type", &help));
            }
            (true, false) => GenericKind::ConstSize,
            (false, true) => GenericKind::Type,
            (false, false) => GenericKind::Size,
        };
        Ok(Generic { name, kind })
    }

    fn typed_name(&mut self) -> Parsed<(Name<'a>, Type<'a>)> {
        let name = self.name()?;
        if !self.eat(Token::Colon) {
            return Err(self.unexpected_with("`:`", Some("a name comes first and then its type, as in `x: f32`")));
        }
        Ok((name, self.ty()?))
    }

    pub(super) fn ty_after(&mut self, token: Token) -> Parsed<Option<Type<'a>>> {
        self.eat(token).then(|| self.ty()).transpose()
    }

    fn ty(&mut self) -> Parsed<Type<'a>> {
        let start = self.span();
        let element = match self.peek() {
            Token::Name if self.ahead(1) == Token::Binary(Operator::Lt) => {
                return Err(self.refuse(start, "types take no arguments in `<…>`", ARRAY_TYPES));
            }
            Token::Name => Type { kind: TypeKind::Named(self.advance()), span: start },
            Token::OpenParen => {
                self.advance();
                self.parenthesised(Self::ty, |parser, fields| Type {
                    kind: TypeKind::Tuple(fields),
                    span: parser.since(start),
                })?
            }
            Token::OpenBracket => return Err(self.unexpected_with("a type", Some(ARRAY_TYPES))),
            Token::Binary(Operator::And | Operator::Mul) => {
                let help = "there are no references: take an array as `a: f32[n]`, and return what changes";
                return Err(self.unexpected_with("a type", Some(help)));
            }
            _ => return Err(self.unexpected("a type")),
        };
        if !self.eat(Token::OpenBracket) {
            return Ok(element);
        }
        let lengths = self.list(Token::CloseBracket, Self::expr)?;
        if lengths.is_empty() {
            return Err(self.refuse(self.since(start), "this array type has no length", ARRAY_TYPES));
        }
        if self.peek() == Token::OpenBracket {
            let help = "list them together, as in `f32[n, m]`";
            return Err(self.refuse(self.span(), "the axes of an array share one pair of brackets", help));
        }
        Ok(Type { kind: TypeKind::Array(self.bump.alloc(element), lengths), span: self.since(start) })
    }
}
