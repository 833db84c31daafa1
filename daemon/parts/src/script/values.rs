//! The values of a script's expressions, and the patterns that take them apart.

use super::{ESCAPES, ESCAPING_PROPERTIES, Script, children, field, literals};
use crate::{Reason, arguments::unknown, budget::MAX_DEPTH, is_unknown};
use serde_json::{Map, Value, json};
use tree_sitter::Node;

impl<'a> Script<'a> {
    pub(super) fn value(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let text = self.text(node);
        match node.kind() {
            "identifier" | "shorthand_property_identifier" => self.name(node),
            "property_identifier" if ESCAPING_PROPERTIES.contains(&text) || text.contains('\\') => self.escape(node),
            "string" => {
                self.budget.spend(text.len())?;
                Ok(known(text.get(1..text.len().saturating_sub(1)).and_then(literals::cooked)))
            }
            "template_string" => self.template(node, literals::cooked),
            "number" | "true" | "false" | "null" => Ok(scalar(text)),
            "unary_expression" if !is_unknown(&scalar(text)) => Ok(scalar(text)),
            "array" => self.list(node),
            "object" => self.object(node),
            "parenthesized_expression" => children(node).into_iter().try_fold(unknown(), |_, child| self.visit(child)),
            "binary_expression" => self.sum(node),
            "member_expression" | "subscript_expression" => {
                let (object, key) = (self.visit(field(node, "object")?)?, self.key(node)?);
                Ok(member(&object, &key))
            }
            _ => self.visit_children(node),
        }
    }

    fn name(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let name = self.text(node);
        let is_own = name != "tools" && self.scope.is_declared(name);
        // A name may be written with escapes, and other blanks than ASCII's were parsed as letters.
        if ESCAPES.contains(&name) && !is_own || name.contains('\\') || !name.is_ascii() {
            return self.escape(node);
        }
        if let Some(helper) = self.helper(node) {
            return self.follow_helper(helper, Vec::new());
        }
        let Some(value) = self.scope.value(name) else { return Ok(unknown()) };
        self.budget.spend(size(value, 0)?)?;
        Ok(value.clone())
    }

    /// The `b` of `a.b` or `a["b"]`.
    pub(super) fn key(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let key = match node.child_by_field_name("property") {
            Some(property) => self.text(property).into(),
            None => self.visit(field(node, "index")?)?,
        };
        match key.as_str() {
            Some(name) if ESCAPING_PROPERTIES.contains(&name) || name.contains('\\') => self.escape(node),
            Some(name) if !name.is_ascii() => Ok(unknown()),
            _ => Ok(key),
        }
    }

    pub(super) fn template(&mut self, node: Node<'a>, read: fn(&str) -> Option<String>) -> Result<Value, Reason> {
        self.budget.spend(node.byte_range().len())?;
        let source = self.source;
        let (mut pieces, mut from) = (Vec::new(), node.start_byte() + 1);
        for hole in children(node).into_iter().filter(|child| child.kind() == "template_substitution") {
            pieces.push(source.get(from..hole.start_byte()).and_then(read));
            let value = children(hole).into_iter().try_fold(unknown(), |_, child| self.visit(child))?;
            pieces.push(as_text(&value));
            from = hole.end_byte();
        }
        pieces.push(source.get(from..node.end_byte().saturating_sub(1)).and_then(read));
        Ok(known(pieces.into_iter().collect::<Option<String>>()))
    }

    /// A long `"…" + "…" + …` leans left, so it is followed in a loop.
    fn sum(&mut self, mut node: Node<'a>) -> Result<Value, Reason> {
        let mut terms = Vec::new();
        while node.kind() == "binary_expression" && field(node, "operator")?.kind() == "+" {
            terms.push(field(node, "right")?);
            node = field(node, "left")?;
        }
        if terms.is_empty() {
            return self.visit_children(node);
        }
        let first = self.visit(node)?;
        let mut sum = as_text(&first).filter(|_| first.is_string());
        for term in terms.into_iter().rev() {
            sum = sum.zip(as_text(&self.visit(term)?)).map(|(sum, term)| sum + &term);
        }
        Ok(known(sum))
    }

    fn list(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let elements = children(node);
        // A spread or a hole moves the later items.
        let commas = node.children(&mut node.walk()).filter(|child| child.kind() == ",").count();
        let trailing = self.text(node).trim_end_matches(']').trim_end().ends_with(',');
        let is_plain = commas + 1 == elements.len().max(1) + usize::from(trailing)
            && elements.iter().all(|element| element.kind() != "spread_element");
        let items = elements.into_iter().map(|element| self.visit(element)).collect::<Result<Vec<_>, _>>()?;
        Ok(known(is_plain.then_some(items)))
    }

    fn object(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let (mut object, mut is_known) = (Map::new(), true);
        for entry in children(node) {
            let members = match entry.kind() {
                "shorthand_property_identifier" => Some(vec![(self.text(entry).into(), self.visit(entry)?)]),
                "pair" => {
                    let (key, value) = (self.property(field(entry, "key")?)?, self.visit(field(entry, "value")?)?);
                    key.map(|key| vec![(key, value)])
                }
                "spread_element" => match children(entry).into_iter().try_fold(unknown(), |_, it| self.visit(it))? {
                    Value::Object(members) => Some(members.into_iter().collect()),
                    _ => None,
                },
                _ => self.visit(entry).map(|_| None)?,
            };
            is_known &= members.is_some();
            object.extend(members.into_iter().flatten());
        }
        is_known &= !object.contains_key("toJSON") && !object.contains_key("__proto__");
        Ok(known(is_known.then_some(object)))
    }

    fn property(&mut self, key: Node<'a>) -> Result<Option<String>, Reason> {
        let value = self.visit(key)?;
        let name = if key.kind() == "property_identifier" { Some(self.text(key).into()) } else { as_text(&value) };
        Ok(name.filter(|name: &String| name.is_ascii()))
    }

    /// The few methods with which scripts put a command or a patch together.
    pub(super) fn method(&mut self, of: &str, receiver: Value, method: &str, given: &[Value]) -> Result<Value, Reason> {
        Ok(match (&receiver, method, given) {
            (Value::Array(items), "join", [separator]) => {
                let separator = as_text(separator);
                self.budget.spend(items.len() * separator.as_ref().map_or(0, String::len))?;
                let items = items.iter().map(as_text).collect::<Option<Vec<_>>>();
                known(items.zip(separator).map(|(items, separator)| items.join(&separator)))
            }
            (Value::Array(items), "entries", []) => items.iter().zip(0..).map(|(item, at)| json!([at, item])).collect(),
            (_, "entries", [Value::Object(members)]) if of == "Object" && self.is_global(of) => {
                members.iter().map(|pair| json!(pair)).collect()
            }
            (_, "values", [Value::Object(members)]) if of == "Object" && self.is_global(of) => {
                members.values().cloned().collect()
            }
            (Value::String(text), "trim", []) if !is_unknown(&receiver) => text.trim_ascii().into(),
            (Value::Null, "stringify", [text @ Value::String(_)]) if of == "JSON" && !is_unknown(text) => {
                let quoted = text.to_string();
                self.budget.spend(quoted.len())?;
                quoted.into()
            }
            _ => unknown(),
        })
    }

    /// The names that a pattern binds. One that assigns to a member changes that object.
    pub(super) fn names(&mut self, pattern: Node<'a>) -> Result<Vec<&'a str>, Reason> {
        let (mut names, mut open) = (Vec::new(), vec![pattern]);
        while let Some(node) = open.pop() {
            self.budget.spend(super::NODE)?;
            match node.kind() {
                "identifier" | "shorthand_property_identifier_pattern" => {
                    let name = self.text(node);
                    if !name.is_ascii() || name.contains('\\') {
                        return Err(Reason::Syntax);
                    }
                    names.push(name);
                }
                "member_expression" | "subscript_expression" => self.changes_contents(field(node, "object")?),
                "pair_pattern" => open.push(field(node, "value")?),
                "assignment_pattern" | "object_assignment_pattern" => open.push(field(node, "left")?),
                _ => open.extend(children(node)),
            }
        }
        Ok(names)
    }

    /// Gives the names in a pattern, which are declared already, their share of `value`.
    pub(super) fn bind(&mut self, pattern: Node<'a>, value: Value) -> Result<(), Reason> {
        self.nested(|script| {
            match pattern.kind() {
                "identifier" | "shorthand_property_identifier_pattern" => {
                    script.scope.initialize(script.text(pattern), value)
                }
                "array_pattern" => {
                    let mut index = 0;
                    for child in pattern.children(&mut pattern.walk()) {
                        index += usize::from(child.kind() == ",");
                        if child.is_named() {
                            script.bind_member(child, &value, index.into())?;
                        }
                    }
                }
                "object_pattern" => {
                    for entry in children(pattern) {
                        let (key, target) = match entry.kind() {
                            "pair_pattern" => (script.property(field(entry, "key")?)?, field(entry, "value")?),
                            _ => (Some(script.text(entry).into()), entry),
                        };
                        script.bind_member(target, &value, known(key))?;
                    }
                }
                "assignment_pattern" if !is_unknown(&value) => script.bind(field(pattern, "left")?, value)?,
                // A default or a rest leaves its names unknown, but may hold calls.
                _ => drop(script.visit_children(pattern)?),
            }
            Ok(())
        })
    }

    fn bind_member(&mut self, pattern: Node<'a>, of: &Value, key: Value) -> Result<(), Reason> {
        let value = member(of, &key);
        self.budget.spend(size(&value, 0)?)?;
        self.bind(pattern, value)
    }
}

fn known(value: Option<impl Into<Value>>) -> Value {
    value.map_or_else(unknown, Into::into)
}

/// A number, a boolean or null that JSON writes the same way.
fn scalar(text: &str) -> Value {
    let value = Some(text).filter(|text| text.len() <= 16).and_then(|text| text.replace('_', "").parse::<Value>().ok());
    known(value.filter(|_| !text.trim_start_matches('-').starts_with('_')))
}

fn member(of: &Value, key: &Value) -> Value {
    let found = match key {
        Value::String(key) => of.get(key),
        key => key.as_u64().and_then(|index| of.get(usize::try_from(index).ok()?)),
    };
    known(found.cloned())
}

/// The text that a value adds to a string.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !is_unknown(value) => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

/// About how many bytes a value takes. Constants can nest one more deeply than the text does, so that is bounded here.
pub(super) fn size(value: &Value, depth: usize) -> Result<usize, Reason> {
    let inside = match value {
        _ if depth > MAX_DEPTH => return Err(Reason::TooDeep),
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(|item| size(item, depth + 1)).sum::<Result<_, _>>()?,
        Value::Object(members) => {
            members.iter().map(|(key, value)| Ok(key.len() + size(value, depth + 1)?)).sum::<Result<_, Reason>>()?
        }
        _ => 0,
    };
    Ok(size_of::<Value>() + inside)
}
