//! The forms that tree-sitter reads: it says where each ends, and where commands stand within it.
//!
//! It misreads some text without an error. So the commands are read again here and must end where it says, and what lies
//! between them must have nothing that could run, or that could have ended the form sooner.

use super::{Node, Reader, Word, words::Quoting};
use crate::{Reason, tree};
use std::{ops::Range, rc::Rc};
use tree_sitter::Tree;

/// tree-sitter-bash aborts if its open here-documents outgrow a buffer of 1 KiB. It takes 8 bytes and the delimiter for each.
const MAX_DELIMITERS: usize = 900;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// `((…))` and `$((…))`.
    Arithmetic,
    /// The `(…)` of `name=(…)`.
    Array,
    Case,
    Function,
    /// `${…}`.
    Parameter,
    /// `[[…]]`.
    Test,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Form(Form),
    Substitution,
    /// The commands of one branch of a `case`.
    Branch,
    FunctionBody,
}

pub(super) struct Mark {
    role: Role,
    place: Range<usize>,
}

impl Reader<'_> {
    /// Reads the form that starts here, and returns what it runs.
    pub(super) fn rare(&mut self, form: Form) -> Result<Vec<Node>, Reason> {
        let marks = self.marks()?;
        let marks = &marks[marks.partition_point(|mark| mark.place.start < self.at)..];
        let mut here = marks.iter().take_while(|mark| mark.place.start == self.at);
        let index = here.position(|mark| mark.role == Role::Form(form)).ok_or(Reason::Syntax)?;
        self.nested(|reader| reader.inside(form, marks[index].place.end, &marks[index + 1..]))
    }

    fn inside(&mut self, form: Form, end: usize, marks: &[Mark]) -> Result<Vec<Node>, Reason> {
        let (mut runs, mut skipped) = (Word::default(), String::new());
        for Mark { role, place } in marks.iter().take_while(|mark| mark.place.start < end) {
            if place.start < self.at || matches!(role, Role::Form(_)) {
                continue;
            }
            skipped.extend([self.skip_to(place.start)?, "_"]);
            match role {
                Role::FunctionBody => {
                    self.require(form == Form::Function && is_inert(form, &skipped))?;
                    return Ok(vec![self.command()?]);
                }
                Role::Branch => {
                    runs.runs.extend(self.list()?);
                    self.require(self.at >= place.end)?;
                }
                _ => {
                    self.require(self.rest().starts_with(['$', '`']) || self.at_process_substitution())?;
                    self.expansion(&mut runs, Quoting::None)?;
                    self.require(self.at == place.end)?;
                }
            }
        }
        skipped.push_str(self.skip_to(end)?);
        self.require(is_inert(form, &skipped) && (self.pending.is_empty() || !skipped.contains('\n')))?;
        Ok(runs.runs)
    }

    fn skip_to(&mut self, place: usize) -> Result<&str, Reason> {
        let skipped = self.text.get(self.at..place).ok_or(Reason::Syntax)?;
        self.at = place;
        Ok(skipped)
    }

    fn marks(&mut self) -> Result<Rc<[Mark]>, Reason> {
        if let Some(marks) = &self.marks {
            return Ok(marks.clone());
        }
        let announced = self.line.split("<<").skip(1);
        let delimiters = announced.map(|rest| 16 + delimiter_length(rest)).sum::<usize>();
        self.require(delimiters <= MAX_DELIMITERS)?;
        let tree = tree::parse(&tree_sitter_bash::LANGUAGE.into(), &self.line, self.budget)?;
        Ok(self.marks.insert(marks(&tree, &self.line).into()).clone())
    }
}

/// No less than what tree-sitter-bash takes for the delimiter, given the text after `<<`.
fn delimiter_length(rest: &str) -> usize {
    let word = rest.trim_start_matches(|letter: char| letter == '-' || letter.is_whitespace());
    let line = word.find('\n').filter(|&end| !word[..end].ends_with('\\'));
    // Without the end of a line, the delimiter could run on into the next `<<`.
    let end = if word.starts_with(['\'', '"']) || word[..line.unwrap_or(0)].contains('\\') {
        line
    } else {
        word.find([' ', '\n'])
    };
    end.map_or(MAX_DELIMITERS / 4, |end| rest.len() - word.len() + end)
}

/// The node kinds that are understood, in the order of the text.
fn marks(tree: &Tree, line: &str) -> Vec<Mark> {
    let mut marks = Vec::new();
    let mut cursor = tree.walk();
    loop {
        let node = cursor.node();
        let mut mark = |role, place: Range<usize>| {
            // A token may take in the blanks before it.
            let blanks =
                line.get(place.clone()).map_or(0, |text| text.len() - text.trim_start_matches([' ', '\t', '\n']).len());
            marks.push(Mark { role, place: place.start + blanks..place.end });
        };
        let child = |kind: &str| node.children(&mut node.walk()).find(|child| child.kind() == kind);
        match node.kind() {
            "arithmetic_expansion" => mark(Role::Form(Form::Arithmetic), node.byte_range()),
            "compound_statement" | "c_style_for_statement" => {
                if let Some((open, close)) = child("((").zip(child("))")) {
                    mark(Role::Form(Form::Arithmetic), open.start_byte()..close.end_byte());
                }
            }
            "array" => mark(Role::Form(Form::Array), node.byte_range()),
            "case_statement" => mark(Role::Form(Form::Case), node.byte_range()),
            "case_item" => {
                let mut cursor = node.walk();
                let end = node.named_children(&mut cursor).last().map_or(0, |last| last.end_byte());
                if let Some(close) = child(")") {
                    mark(Role::Branch, close.end_byte()..end.max(close.end_byte()));
                }
            }
            "function_definition" => {
                mark(Role::Form(Form::Function), node.byte_range());
                if let Some(body) = node.child_by_field_name("body") {
                    mark(Role::FunctionBody, body.byte_range());
                }
            }
            "expansion" => mark(Role::Form(Form::Parameter), node.byte_range()),
            "test_command" => mark(Role::Form(Form::Test), node.byte_range()),
            "command_substitution" | "process_substitution" => mark(Role::Substitution, node.byte_range()),
            _ => {}
        }
        if cursor.goto_first_child() {
            continue;
        }
        while !cursor.goto_next_sibling() {
            if !cursor.goto_parent() {
                marks.sort_by_key(|mark| mark.place.start);
                return marks;
            }
        }
    }
}

/// Whether the text of a form, less its commands, runs nothing and ends only at its end.
fn is_inert(form: Form, text: &str) -> bool {
    let count = |token: &str| text.matches(token).count();
    let plain = text.replace("$((", "((");
    let hides =
        ["$(", "`", "$[", "${ ", "${\t", "${\n", "${|", "@P}", "\\\\'", "$\\\n"].iter().any(|it| plain.contains(it))
            || form != Form::Arithmetic && ["<(", ">("].iter().any(|it| text.contains(it));
    let closes_last = |open: char, close: char| {
        let mut depth = 0;
        let end = text.find(|letter| {
            depth += i32::from(letter == open) - i32::from(letter == close);
            letter == close && depth <= 0
        });
        end.is_some_and(|end| end + 1 == text.len())
    };
    !hides
        && match form {
            Form::Arithmetic => closes_last('(', ')') && !text.contains(['\'', '\\']) && text.ends_with("))"),
            Form::Array => !text.ends_with("\\)") && count(")") == 1 + 2 * count("$(("),
            Form::Case => text.ends_with("esac") && text.split_whitespace().filter(|word| *word == "esac").count() <= 1,
            Form::Function => !text.contains([';', '&', '|', '$', '\'', '"']),
            Form::Parameter => closes_last('{', '}') && count("{") == count("${"),
            Form::Test => text.ends_with("]]") && count(" ]]") + count("\t]]") + count("\n]]") + count(")]]") == 1,
        }
}
