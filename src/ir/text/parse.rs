//! Reads the text form. What it gives is well formed only if [`verify`](crate::ir::verify) says so.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use logos::Logos;

use super::attributes::{self, Attribute, List};
use super::names::read_const;
use crate::ir::*;

/// How deeply regions and attributes may nest.
const MAX_DEPTH: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}, at bytes {bytes:?}")]
pub struct ParseError {
    /// The token at which reading stopped.
    pub bytes: Range<usize>,
    pub message: String,
}

/// The entry is the function marked `entry`, or else the first.
pub fn parse(text: &str) -> Result<Module> {
    let mut parser = Parser { lexer: Token::lexer(text), next: None, values: HashMap::new(), depth: 0 };
    parser.advance();
    let mut module = Module { functions: Arena::default(), entry: FuncId::new(0) };
    parser.skip_blank_lines();
    while parser.next.is_some() || module.functions.count() == 0 {
        let is_entry = parser.eat(Token::Word("entry"));
        let id = module.functions.push(parser.function()?);
        if is_entry {
            module.entry = id;
        }
        parser.skip_blank_lines();
    }
    Ok(module)
}

type Result<T> = std::result::Result<T, ParseError>;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
enum Token<'s> {
    #[regex(r"[-$A-Za-z0-9_][-+.:A-Za-z0-9_]*")]
    Word(&'s str),
    #[regex(r"%[A-Za-z0-9_]+")]
    Value(&'s str),
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Text(&'s str),
    #[regex(r"[\n,:=@#(){}\[\]]")]
    Mark(&'s str),
    Invalid,
}

struct Parser<'s> {
    lexer: logos::Lexer<'s, Token<'s>>,
    next: Option<Token<'s>>,
    values: HashMap<&'s str, ValueId>,
    depth: usize,
}

impl<'s> Parser<'s> {
    fn function(&mut self) -> Result<Function> {
        self.expect(Token::Word("fn"), "`fn`")?;
        // The number is for the reader: calls count functions in the order in which they stand.
        self.attributes()?;
        let mut func = Function::new(self.name()?);
        for setting in self.attributes()? {
            match (setting.setting("sizes"), setting.setting("place")) {
                (Some(count), _) => func.size_count = count,
                (_, Some(place)) => func.place = Some(place),
                _ => return self.fail("a function's attributes are `sizes[N]` and `place[N]`"),
            }
        }
        self.values.clear();
        let body = func.body;
        self.region(&mut func, body)?;
        Ok(func)
    }

    fn region(&mut self, func: &mut Function, region: RegionId) -> Result<()> {
        self.descend()?;
        if self.eat(Token::Mark("(")) {
            for (name, ty) in self.list(Self::definition)? {
                self.values.insert(name, func.add_param(region, ty));
            }
            self.expect(Token::Mark(")"), "`)`")?;
        }
        self.expect(Token::Mark("{"), "`{`")?;
        self.skip_blank_lines();
        while !matches!(self.next, Some(Token::Mark("}") | Token::Word("yield"))) {
            let inst = self.inst(func)?;
            Builder::new(func, region).push(inst);
            if self.next != Some(Token::Mark("}")) {
                self.expect(Token::Mark("\n"), "the end of the line")?;
            }
            self.skip_blank_lines();
        }
        if self.eat(Token::Word("yield")) {
            func[region].yields = self.operands(func)?.into();
            self.skip_blank_lines();
        }
        self.depth -= 1;
        self.expect(Token::Mark("}"), "`}`")
    }

    fn inst(&mut self, func: &mut Function) -> Result<InstId> {
        let function = if self.eat(Token::Mark("#")) { self.name()? } else { func.name.clone() };
        let mut origin = Origin { function: Some(function), ..Origin::default() };
        while self.eat(Token::Mark("@")) {
            origin.labels.push(self.name()?);
        }
        let mut results = Vec::new();
        if let Some(Token::Value(_)) = self.next {
            results = self.list(Self::definition)?;
            self.expect(Token::Mark("="), "`=`")?;
        }
        let op = self.op()?;
        let args = self.operands(func)?;
        let inst = func.new_inst(op, &args, &[], origin);
        while matches!(self.next, Some(Token::Mark("(" | "{"))) || self.eat(Token::Word("else")) {
            let region = func.new_region();
            func[inst].regions.push(region);
            self.region(func, region)?;
        }
        for (name, ty) in results {
            self.values.insert(name, func.add_result(inst, ty));
        }
        Ok(inst)
    }

    fn op(&mut self) -> Result<Op> {
        let name = self.word("an operation")?;
        let attributes = self.attributes()?;
        match attributes::to_op(name, &attributes) {
            Some(op) => Ok(op),
            None => self.fail(format!("`{name}{}` is not an operation", List(&attributes))),
        }
    }

    fn definition(&mut self) -> Result<(&'s str, Scalar)> {
        let Some(Token::Value(name)) = self.next else { return self.fail("expected a name such as `%1`") };
        self.advance();
        self.expect(Token::Mark(":"), "`:` and a type")?;
        let ty = self.word("a type")?;
        Scalar::from_name(ty).map_or_else(|| self.fail(format!("`{ty}` is not a type")), |ty| Ok((name, ty)))
    }

    fn operands(&mut self, func: &mut Function) -> Result<Vec<ValueId>> {
        if let Some(Token::Mark(_)) | None = self.next {
            return Ok(Vec::new());
        }
        self.list(|parser| {
            let value = match parser.next {
                Some(Token::Value(name)) => parser.values.get(name).copied(),
                Some(Token::Word(word)) => read_const(word).map(|constant| func.constant(constant)),
                _ => return parser.fail("expected an operand"),
            };
            let Some(value) = value else {
                return parser.fail(format!("`{}` is neither defined nor a constant", parser.lexer.slice()));
            };
            parser.advance();
            Ok(value)
        })
    }

    fn attributes(&mut self) -> Result<Vec<Attribute>> {
        if !self.eat(Token::Mark("[")) {
            return Ok(Vec::new());
        }
        self.descend()?;
        let attributes = self.list(|parser| match parser.next {
            Some(Token::Text(_)) => Ok(Attribute::Text(parser.name()?)),
            _ => Ok(Attribute::Node(parser.word("an attribute")?.into(), parser.attributes()?)),
        })?;
        self.depth -= 1;
        self.expect(Token::Mark("]"), "`]`")?;
        Ok(attributes)
    }

    /// A word or a string.
    fn name(&mut self) -> Result<Arc<str>> {
        let Some(Token::Text(quoted)) = self.next else { return self.word("a name").map(Arc::from) };
        let Ok(text) = serde_json::from_str::<String>(quoted) else { return self.fail("this string has a bad escape") };
        self.advance();
        Ok(text.into())
    }

    fn word(&mut self, what: &str) -> Result<&'s str> {
        let Some(Token::Word(word)) = self.next else { return self.fail(format!("expected {what}")) };
        self.advance();
        Ok(word)
    }

    /// One item or more, between commas.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(Token::Mark(",")) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH { self.fail(format!("nesting is deeper than {MAX_DEPTH}")) } else { Ok(()) }
    }

    fn skip_blank_lines(&mut self) {
        while self.eat(Token::Mark("\n")) {}
    }

    fn expect(&mut self, token: Token, what: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.fail(format!("expected {what}")) }
    }

    fn eat(&mut self, token: Token) -> bool {
        let is_next = self.next == Some(token);
        if is_next {
            self.advance();
        }
        is_next
    }

    fn advance(&mut self) {
        self.next = self.lexer.next().map(|token| token.unwrap_or(Token::Invalid));
    }

    fn fail<T>(&self, message: impl Into<String>) -> Result<T> {
        let (source, Range { start, end }) = (self.lexer.source(), self.lexer.span());
        let bytes = source.floor_char_boundary(start)..source.ceil_char_boundary(end);
        Err(ParseError { bytes, message: message.into() })
    }
}
