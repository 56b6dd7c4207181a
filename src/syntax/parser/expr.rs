//! Expressions, from the loosest operator to the tightest.

use super::{Parsed, Parser};
use crate::source::Span;
use crate::syntax::ast::*;
use crate::syntax::lexer::Token;
use crate::syntax::literal;

impl<'a> Parser<'a> {
    pub(super) fn node(&self, start: Span, kind: ExprKind<'a>) -> Expr<'a> {
        Expr { kind: self.bump.alloc(kind), span: self.since(start) }
    }

    pub(super) fn expr(&mut self) -> Parsed<Expr<'a>> {
        let left = self.chain(0)?;
        let kind = match self.peek() {
            token @ (Token::DotDot | Token::DotDotEquals) => {
                self.advance();
                ExprKind::Range { low: left, high: self.chain(0)?, is_inclusive: token == Token::DotDotEquals }
            }
            token @ (Token::Equals | Token::Compound(_)) => {
                self.advance();
                let operator = if let Token::Compound(operator) = token { Some(operator) } else { None };
                ExprKind::Assign { target: left, operator, value: self.nested(self.allows_struct, Self::expr)? }
            }
            _ => return Ok(left),
        };
        Ok(self.node(left.span, kind))
    }

    /// Takes the operators that bind tighter than `floor`.
    fn chain(&mut self, floor: u8) -> Parsed<Expr<'a>> {
        let first = self.cast()?;
        let mut links: Vec<Link> = Vec::new();
        while let Token::Binary(operator) = self.peek()
            && operator.precedence() > floor
        {
            if operator.is_comparison() && links.last().is_some_and(|last| last.operator.is_comparison()) {
                let help = "write `a < b && b < c` to compare twice, or `f::<T>(x)` to give generics";
                return Err(self.refuse(self.span(), "comparisons cannot be chained", help));
            }
            let span = self.advance().span;
            links.push(Link { operator, span, operand: self.chain(operator.precedence())? });
        }
        if links.is_empty() {
            return Ok(first);
        }
        Ok(self.node(first.span, ExprKind::Chain(first, self.bump.alloc_slice_copy(&links))))
    }

    fn cast(&mut self) -> Parsed<Expr<'a>> {
        self.scoped(|parser| {
            let mut expr = parser.unary()?;
            while parser.eat(Token::As) {
                parser.deepen()?;
                let target = parser.expect(Token::Name, "a scalar or vector type")?;
                if parser.peek() == Token::OpenBracket {
                    let help = "convert each element, as in `[for i in 0..n => a[i] as f32]`";
                    return Err(parser.refuse(parser.span(), "`as` converts only scalars and vectors", help));
                }
                expr = parser.node(expr.span, ExprKind::Cast(expr, target));
            }
            Ok(expr)
        })
    }

    fn unary(&mut self) -> Parsed<Expr<'a>> {
        let make = match self.peek() {
            Token::Binary(Operator::Sub) => ExprKind::Negate,
            Token::Bang => ExprKind::Not,
            _ => return self.postfix(),
        };
        let start = self.advance().span;
        self.deepen()?;
        let operand = self.unary()?;
        Ok(self.node(start, make(operand)))
    }

    fn postfix(&mut self) -> Parsed<Expr<'a>> {
        let mut expr = self.primary()?;
        loop {
            let kind = if self.eat(Token::OpenBracket) {
                ExprKind::Index(expr, self.list(Token::CloseBracket, Self::expr)?)
            } else if self.eat(Token::Dot) {
                let name = if self.peek() == Token::Number { self.advance() } else { self.name()? };
                if matches!(self.peek(), Token::OpenParen | Token::ColonColon) {
                    ExprKind::Method(expr, self.call(name)?)
                } else {
                    ExprKind::Field(expr, name)
                }
            } else {
                return Ok(expr);
            };
            self.deepen()?;
            expr = self.node(expr.span, kind);
        }
    }

    fn primary(&mut self) -> Parsed<Expr<'a>> {
        let (token, start) = self.token_at(self.at);
        let kind = match token {
            _ if self.is_at_block_expr() => return self.block_expr(),
            Token::OpenParen => {
                self.advance();
                let inner = self.parenthesised(Self::expr, |parser, all| parser.node(start, ExprKind::Tuple(all)))?;
                return Ok(Expr { span: self.since(start), ..inner });
            }
            Token::Number => match literal::number(self.advance().text) {
                Ok((number, suffix)) => ExprKind::Number(number, suffix),
                Err(help) => return Err(self.refuse(start, "this is not a valid number", &help)),
            },
            Token::Text => match literal::text(self.advance().text) {
                Some(text) => ExprKind::Text(self.bump.alloc_str(&text)),
                None => return Err(self.refuse(start, "unknown escape in a string", "write a backslash as `\\\\`")),
            },
            Token::True | Token::False => ExprKind::Bool(self.advance().text == "true"),
            Token::Name => self.named()?,
            Token::OpenBracket => self.nested(true, Self::array)?,
            Token::Break | Token::Continue => {
                self.advance();
                if !self.is_at_end_of_expr() && !self.starts_line() {
                    let help = "loops have no labels and give no value: set a variable, or `return` from a function";
                    return Err(self.unexpected_with("`;`", Some(help)));
                }
                if token == Token::Break { ExprKind::Break } else { ExprKind::Continue }
            }
            Token::Return => {
                self.advance();
                let has_value = !self.is_at_end_of_expr();
                ExprKind::Return(has_value.then(|| self.nested(self.allows_struct, Self::expr)).transpose()?)
            }
            _ => return Err(self.unexpected("an expression")),
        };
        Ok(self.node(start, kind))
    }

    fn is_at_end_of_expr(&self) -> bool {
        use Token::*;
        matches!(self.peek(), Semicolon | Comma | CloseBrace | CloseParen | CloseBracket)
    }

    fn named(&mut self) -> Parsed<ExprKind<'a>> {
        let name = self.advance();
        Ok(match (self.peek(), self.ahead(1)) {
            (Token::ColonColon, Token::Name) => {
                self.advance();
                let member = self.advance();
                if matches!(self.peek(), Token::OpenParen | Token::ColonColon) {
                    let help = "call a function by its bare name, as in `sqrt(x)`; constants are like `f32::PI`";
                    return Err(self.refuse(self.since(name.span), "there are no paths or associated functions", help));
                }
                ExprKind::Associated(name, member)
            }
            (Token::OpenParen | Token::ColonColon, _) => ExprKind::Call(self.call(name)?),
            (Token::OpenBrace, _) if self.allows_struct && self.is_at_fields() => {
                self.advance();
                let fields = self.list(Token::CloseBrace, |parser| {
                    let field = parser.name()?;
                    let short = parser.node(field.span, ExprKind::Name(field));
                    Ok((field, if parser.eat(Token::Colon) { parser.expr()? } else { short }))
                })?;
                ExprKind::Struct(name, fields)
            }
            _ => ExprKind::Name(name),
        })
    }

    fn is_at_fields(&self) -> bool {
        use Token::*;
        matches!((self.ahead(1), self.ahead(2)), (CloseBrace, _) | (Name, Colon | Comma | CloseBrace))
    }

    fn call(&mut self, name: Name<'a>) -> Parsed<Call<'a>> {
        let mut generics: &[Expr] = &[];
        if self.eat(Token::ColonColon) {
            self.expect(Token::Binary(Operator::Lt), "`<`")?;
            generics = self.list(Token::Binary(Operator::Gt), |parser| parser.chain(Operator::Gt.precedence()))?;
        }
        self.expect(Token::OpenParen, "`(`")?;
        let args = self.list(Token::CloseParen, |parser| {
            let start = parser.span();
            if !parser.eat(Token::For) {
                return parser.expr();
            }
            let (clauses, term) = parser.terms()?;
            Ok(parser.node(start, ExprKind::Terms(clauses, term)))
        })?;
        Ok(Call { name, generics, args })
    }

    fn terms(&mut self) -> Parsed<(&'a [Clause<'a>], Expr<'a>)> {
        self.scoped(|parser| {
            let clauses = parser.clauses()?;
            parser.expect(Token::FatArrow, "`=>`")?;
            Ok((clauses, parser.expr()?))
        })
    }

    fn array(&mut self) -> Parsed<ExprKind<'a>> {
        let start = self.advance().span;
        if self.eat(Token::For) {
            let (clauses, element) = self.terms()?;
            self.eat(Token::Comma);
            self.expect(Token::CloseBracket, "`]`")?;
            return Ok(ExprKind::Comprehension(clauses, element));
        }
        if self.eat(Token::CloseBracket) {
            let help = "arrays do not grow: declare one of zeros, as in `let mut a: f32[n];`";
            return Err(self.refuse(self.since(start), "an array literal needs an element", help));
        }
        let first = self.expr()?;
        if !self.eat(Token::Semicolon) {
            return Ok(ExprKind::List(self.rest_of_list(vec![first], Token::CloseBracket, Self::expr)?));
        }
        let length = self.expr()?;
        Ok(ExprKind::Repeat(first, self.rest_of_list(vec![length], Token::CloseBracket, Self::expr)?))
    }
}
