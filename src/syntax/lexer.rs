//! Splits text into tokens. What is no token becomes `Invalid`, for the parser to report.

use logos::{FilterResult, Lexer, Logos};

use super::ast::Operator;
use crate::source::{FileId, Span};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
pub enum Token {
    #[regex(r"[\p{XID_Start}_]\p{XID_Continue}*")]
    Name,
    #[regex("[0-9]", number)]
    Number,
    #[token("\"", text)]
    Text,
    #[token("/*", block_comment)]
    UnclosedComment,

    #[token("as")]
    As,
    #[token("break")]
    Break,
    #[token("const")]
    Const,
    #[token("continue")]
    Continue,
    #[token("else")]
    Else,
    #[token("false")]
    False,
    #[token("fn")]
    Fn,
    #[token("for")]
    For,
    #[token("if")]
    If,
    #[token("in")]
    In,
    #[token("let")]
    Let,
    #[token("loop")]
    Loop,
    #[token("mut")]
    Mut,
    #[token("pub")]
    Pub,
    #[token("return")]
    Return,
    #[token("struct")]
    Struct,
    #[token("true")]
    True,
    #[token("use")]
    Use,
    #[token("while")]
    While,
    /// A word of Rust's that has no meaning here.
    Reserved,

    #[token("*", |_| Operator::Mul)]
    #[token("/", |_| Operator::Div)]
    #[token("%", |_| Operator::Rem)]
    #[token("+", |_| Operator::Add)]
    #[token("-", |_| Operator::Sub)]
    #[token("<<", |_| Operator::Shl)]
    #[token(">>", |_| Operator::Shr)]
    #[token("&", |_| Operator::And)]
    #[token("^", |_| Operator::Xor)]
    #[token("|", |_| Operator::Or)]
    #[token("==", |_| Operator::Eq)]
    #[token("!=", |_| Operator::Ne)]
    #[token("<", |_| Operator::Lt)]
    #[token("<=", |_| Operator::Le)]
    #[token(">", |_| Operator::Gt)]
    #[token(">=", |_| Operator::Ge)]
    #[token("&&", |_| Operator::AndThen)]
    #[token("||", |_| Operator::OrElse)]
    Binary(Operator),
    #[token("*=", |_| Operator::Mul)]
    #[token("/=", |_| Operator::Div)]
    #[token("%=", |_| Operator::Rem)]
    #[token("+=", |_| Operator::Add)]
    #[token("-=", |_| Operator::Sub)]
    #[token("<<=", |_| Operator::Shl)]
    #[token(">>=", |_| Operator::Shr)]
    #[token("&=", |_| Operator::And)]
    #[token("^=", |_| Operator::Xor)]
    #[token("|=", |_| Operator::Or)]
    Compound(Operator),

    #[token("=")]
    Equals,
    #[token("!")]
    Bang,
    #[token("@")]
    At,
    #[token(".")]
    Dot,
    #[token("..")]
    DotDot,
    #[token("..=")]
    DotDotEquals,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token("::")]
    ColonColon,
    #[token("->")]
    Arrow,
    #[token("=>")]
    FatArrow,
    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,

    /// Operators of other languages are one token, so that the message can quote them.
    #[token("**")]
    #[token("++")]
    Invalid,
    End,
}

const RESERVED: &[&str] = &[
    "Self", "abstract", "async", "await", "become", "box", "crate", "do", "dyn", "enum", "extern", "final", "gen",
    "impl", "macro", "match", "mod", "move", "override", "priv", "ref", "self", "static", "super", "trait", "try",
    "type", "typeof", "unsafe", "unsized", "virtual", "where", "yield",
];

/// The last token is `End`, which lies just after the one before it.
pub fn tokenize(text: &str, file: FileId) -> Vec<(Token, Span)> {
    let mut tokens = Vec::new();
    let mut end = 0;
    for (token, range) in Token::lexer(text).spanned() {
        let token = match token {
            Ok(Token::Name) if RESERVED.contains(&&text[range.clone()]) => Token::Reserved,
            Ok(token) => token,
            Err(()) => Token::Invalid,
        };
        end = text.ceil_char_boundary(range.end) as u32;
        tokens.push((token, Span { file, start: text.floor_char_boundary(range.start) as u32, end }));
    }
    tokens.push((Token::End, Span { file, start: end, end }));
    tokens
}

/// Takes the rest of a number. Its end depends on what stands around it: `1..n`, `1.max(2)`, `t.0.1`, `1.`.
fn number(lexer: &mut Lexer<Token>) {
    let (before, text) = lexer.source().split_at(lexer.span().start);
    let word_end = |from: usize| {
        text[from..].find(|c: char| !c.is_ascii_alphanumeric() && c != '_').map_or(text.len(), |at| from + at)
    };
    let mut end = word_end(0);
    let is_field = before.ends_with('.') && !before.ends_with("..");
    if !is_field && !text.starts_with("0x") {
        if let Some(rest) = text[end..].strip_prefix('.')
            && !rest.starts_with(|c: char| c == '.' || c == '_' || c.is_alphabetic())
        {
            end = word_end(end + 1);
        }
        if text[..end].ends_with(['e', 'E']) && text[end..].starts_with(['+', '-']) {
            end = word_end(end + 1);
        }
    }
    lexer.bump(end - 1);
}

fn text(lexer: &mut Lexer<Token>) -> bool {
    let mut is_escaped = false;
    let end = lexer.remainder().find(|c| {
        let is_end = c == '"' && !is_escaped;
        is_escaped = c == '\\' && !is_escaped;
        is_end
    });
    lexer.bump(end.map_or(lexer.remainder().len(), |at| at + 1));
    end.is_some()
}

fn block_comment(lexer: &mut Lexer<Token>) -> FilterResult<(), ()> {
    let rest = lexer.remainder().as_bytes();
    let (mut depth, mut at) = (1, 0);
    while depth > 0 && at < rest.len() {
        match rest[at..] {
            [b'/', b'*', ..] => (depth, at) = (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    lexer.bump(at);
    if depth == 0 { FilterResult::Skip } else { FilterResult::Emit(()) }
}
