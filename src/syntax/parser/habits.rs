//! The right spelling for syntax that belongs to Rust, Python or C.

use super::Parser;
use crate::syntax::ast::Operator;
use crate::syntax::lexer::Token;

const FUNCTIONS: &str = "a function is written `fn name(x: f32) -> f32 { … }`";
const SLICES: &str = "there are no slices: `a[y]` is a row, and `[for i in 0..k => a[i + 1]]` builds any other part";
pub const BRACES: &str = "the body of a function, an `if` or a loop stands in braces: `{ … }`";

impl Parser<'_> {
    /// What the writer probably meant by the token that the parser cannot take.
    pub(super) fn habit(&self) -> Option<&'static str> {
        let text_at = |back: usize| self.at.checked_sub(back).map_or("", |at| self.text_of(self.token_at(at).1));
        let (token, next) = (self.peek(), self.ahead(1));
        Some(match (text_at(1), text_at(0)) {
            (_, "**") => "write `pow(x, y)`, or `x * x` for a square",
            (_, "++") => "write `x += 1`",
            ("-", _) if text_at(2) == "-" => "write `x -= 1`",
            (_, "~") => "`!` inverts the bits of an integer",
            (_, "?") => "write `if test { a } else { b }`",
            (_, "#") => "comments start with `//`; there are no attributes or directives",
            (_, "'") => "strings stand in double quotes, and loops have no labels",
            (_, "@") if self.depth > 0 => "a matrix product is a sum: `sum(for k in 0..p => a[i, k] * b[k, j])`",
            (_, "and") => "write `&&`",
            (_, "or") => "write `||`",
            ("not", _) => "write `!`",
            ("elif", _) => "write `else if`",
            (_, "if") if !self.starts_line() => "write `if test { a } else { b }`",
            (_, "for") => "the loop comes first, as in `[for i in 0..n => a[i]]` and `sum(for i in 0..n => a[i])`",
            (_, "match" | "switch") => "there is no `match`: write `if … { … } else if … { … } else { … }`",
            (_, "do") => "write `loop { …; if done { break; } }`",
            (_, "static" | "let") if self.depth == 0 => "outside functions, write `const NAME: f32 = 1.0;`",
            (_, "impl" | "trait" | "class") => "there are no methods: write functions that take a `struct`",
            (_, "enum") => "there are no enums: name integers with `const`",
            (_, "import" | "from" | "mod") => "`use name;` brings in `name.tn`; the built-ins need no import",
            (_, "def" | "function" | "func" | "void" | "int" | "float" | "double") if self.depth == 0 => FUNCTIONS,
            ("assert", "!") => "write `assert(condition, \"message\");`, without `!`",
            ("vec", "!") => "write an array as `[0.0; n]` or `[1, 2, 3]`",
            ("print" | "println" | "dbg", "!") => "a program cannot print: return the value as one more result",
            (_, "!") if matches!(next, Token::OpenParen | Token::OpenBracket) => "there are no macros",
            (_, "|" | "||") => "there are no closures: write a loop, or `[for i in 0..n => …]`",
            (_, "&" | "*") => "there are no references: pass an array by its bare name",
            (_, ".") if next == Token::Number => "a float starts with a digit, as in `0.5`",
            (_, ":") if self.is_in_brackets() => SLICES,
            ("[" | ",", "..") | ("..", "]" | ",") => SLICES,
            (_, ":") => BRACES,
            (_, "(") if text_at(1) == "]" || text_at(1) == ")" => "to multiply, write `*`",
            (")", _) if matches!(text_at(2), "float" | "int" | "double" | "f32" | "i32") => "write `x as f32`",
            ("}", _) if matches!(token, Token::Binary(_)) => "put the `if` or block in brackets to use its value",
            (_, "=") if text_at(1) == "==" => "write `==`",
            (_, text) if token == Token::Invalid && !text.is_ascii() => "outside names and strings, write only ASCII",
            _ if token == Token::Reserved => "choose another name",
            _ if token == Token::Name && self.is_after_first_word() => {
                "a variable is declared as `let x = 1.0;` or `let mut x: f32 = 1.0;`"
            }
            _ if token == Token::Binary(Operator::Add) => "there is no unary `+`",
            _ => return None,
        })
    }

    /// Whether the last token is a name that began a statement, as `float` does in `float x = 1;`.
    fn is_after_first_word(&self) -> bool {
        use Token::*;
        self.at >= 2
            && self.previous().0 == Name
            && matches!(self.token_at(self.at - 2).0, Semicolon | OpenBrace | CloseBrace | Const)
    }

    fn is_in_brackets(&self) -> bool {
        use Token::*;
        let mut before = self.tokens[..self.at].iter().rev().map(|&(token, _)| token);
        before.find(|token| matches!(token, OpenBracket | CloseBracket | OpenBrace | Semicolon)) == Some(OpenBracket)
    }
}
