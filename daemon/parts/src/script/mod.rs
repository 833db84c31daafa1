//! The calls in Codex's `exec` script, which is JavaScript.
//!
//! The script is followed as far as literals and constants go. A loop over a known list is followed once for each item.
//! All else is unknown, and is only searched for calls.

mod functions;
mod literals;
mod scope;
mod values;

use crate::{
    Call, Part, Reason, What,
    arguments::unknown,
    budget::{Budget, MAX_TEXT},
    is_unknown, tree,
};
use scope::{Changes, Scope};
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use tree_sitter::Node;

const MAX_CALLS: usize = 256;
/// Of the syntax tree, which is several nodes deep for each level that a reader sees.
const MAX_DEPTH: usize = 100;
/// What visiting a node costs, beside a byte that is copied.
const NODE: usize = 128;

/// As a value, each of these leads to `tools`, or can change what a constant holds.
const ESCAPES: [&str; 10] =
    ["tools", "globalThis", "global", "self", "window", "eval", "Function", "Reflect", "Proxy", "Object"];
const ESCAPING_PROPERTIES: [&str; 4] = ["constructor", "prototype", "__proto__", "getPrototypeOf"];
/// Methods that change a list or an object.
const CHANGERS: &str = "push pop shift unshift splice fill copyWithin sort reverse assign defineProperty \
    defineProperties setPrototypeOf call apply bind";

const MAKERS: [&str; 9] = ["all", "allSettled", "map", "flatMap", "filter", "split", "keys", "values", "entries"];

pub fn calls(source: &str) -> Vec<Part> {
    // Other programs have a tool of this name too, for other languages.
    if !["tools", "globalThis", "eval", "Function", "constructor", "\\u"].iter().any(|word| source.contains(word)) {
        return Vec::new();
    }
    read(source).unwrap_or_else(|reason| vec![Part::unknown(source, None, reason)])
}

fn read(source: &str) -> Result<Vec<Part>, Reason> {
    if source.len() > MAX_TEXT {
        return Err(Reason::TooLarge);
    }
    let mut budget = Budget::default();
    let tree = tree::parse(&tree_sitter_javascript::LANGUAGE.into(), &masked(source), &mut budget)?;
    let mut script = Script {
        source,
        scope: Scope::default(),
        parts: Vec::new(),
        budget,
        depth: 0,
        copied: 0,
        helpers: HashMap::new(),
        helper_ids: HashSet::new(),
    };
    script.find_helpers(tree.root_node());
    loop {
        let known = script.scope.changes.clone();
        script.visit(tree.root_node())?;
        if script.scope.changes == known {
            return Ok(script.parts);
        }
        let changes: Changes = std::mem::take(&mut script.scope.changes);
        (script.scope, script.parts, script.copied) = (Scope::knowing(changes), Vec::new(), 0);
    }
}

/// A text of the same length and structure that tree-sitter reads well. It makes a node of each escape, of which a
/// patch has thousands, and it is given ASCII alone, though two other characters end a line and so a comment.
fn masked(source: &str) -> String {
    let source = source.replace(['\u{2028}', '\u{2029}'], "\n\n\n");
    let (mut masked, mut rest) = (String::with_capacity(source.len()), source.as_str());
    while let Some((before, after)) = rest.split_once('\\') {
        let escaped = after.strip_prefix(['n', 't', '\\', '"', '\'', '`', '$']);
        masked.extend([before, if escaped.is_some() { "__" } else { "\\" }]);
        rest = escaped.unwrap_or(after);
    }
    masked + rest
}

struct Script<'a> {
    source: &'a str,
    scope: Scope<'a>,
    parts: Vec<Part>,
    budget: Budget,
    depth: usize,
    /// The size of all calls' arguments, each of which is read in its turn.
    copied: usize,
    helpers: HashMap<&'a str, Node<'a>>,
    helper_ids: HashSet<usize>,
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).filter(|child| child.kind() != "comment").collect()
}

fn field<'t>(node: Node<'t>, name: &str) -> Result<Node<'t>, Reason> {
    node.child_by_field_name(name).ok_or(Reason::Syntax)
}

impl<'a> Script<'a> {
    fn text(&self, node: Node<'a>) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn push(&mut self, part: Part) -> Result<(), Reason> {
        self.parts.push(part);
        if self.parts.len() > MAX_CALLS { Err(Reason::TooLarge) } else { Ok(()) }
    }

    fn escape(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        self.push(Part::unknown(self.text(node), None, Reason::Tools)).map(|()| unknown())
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Reason>) -> Result<T, Reason> {
        self.budget.spend(NODE)?;
        if self.depth == MAX_DEPTH {
            return Err(Reason::TooDeep);
        }
        self.depth += 1;
        let read = read(self);
        self.depth -= 1;
        read
    }

    fn scoped(&mut self, read: impl FnOnce(&mut Self) -> Result<Value, Reason>) -> Result<Value, Reason> {
        let opened = self.scope.open();
        read(self)?;
        self.scope.close(opened);
        Ok(unknown())
    }

    /// Notes the calls in a node, and returns its value.
    fn visit(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        self.nested(|script| match node.kind() {
            "program" | "statement_block" | "for_statement" | "switch_body" => script.scoped(|it| it.block(node)),
            "lexical_declaration" | "variable_declaration" => script.declaration(node),
            "for_in_statement" => script.for_each(node),
            "arrow_function"
            | "function_expression"
            | "function_declaration"
            | "generator_function"
            | "generator_function_declaration"
            | "method_definition"
            | "catch_clause" => script.definition(node),
            "call_expression" => script.call(node),
            "assignment_expression" | "augmented_assignment_expression" => script.change(node, field(node, "left")?),
            "update_expression" => script.change(node, field(node, "argument")?),
            "unary_expression" if script.text(node).starts_with("delete") => {
                script.change(node, field(node, "argument")?)
            }
            "class" | "class_declaration" | "this" | "import" | "import_statement" | "with_statement"
            | "html_comment" | "using_declaration" => script.escape(node),
            _ => script.value(node),
        })
    }

    fn visit_children(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        children(node).into_iter().try_for_each(|child| self.visit(child).map(drop)).map(|()| unknown())
    }

    /// A block's names hide outer ones from its start.
    fn block(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let statements = children(node).into_iter().flat_map(|child| match child.kind() {
            "switch_case" | "switch_default" | "export_statement" => children(child),
            _ => vec![child],
        });
        for declaration in statements.filter(|statement| statement.kind() == "lexical_declaration") {
            for declarator in children(declaration) {
                self.names(field(declarator, "name")?)?.into_iter().for_each(|name| self.scope.declare(name));
            }
        }
        if node.kind() == "program" {
            self.scope.end_top();
        }
        self.visit_children(node)
    }

    fn declaration(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        for declarator in children(node) {
            let pattern = field(declarator, "name")?;
            let written = declarator.child_by_field_name("value");
            let mut value = written.map_or(Ok(unknown()), |value| self.visit(value))?;
            if is_unknown(&value) && written.is_some_and(|value| self.is_new_list(value)) {
                value = Value::Array(Vec::new());
            }
            // A `var` belongs to the whole function.
            if node.kind() == "variable_declaration" {
                self.assigned(pattern)?;
            }
            self.bind(pattern, value)?;
        }
        Ok(unknown())
    }

    fn for_each(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let (pattern, body) = (field(node, "left")?, field(node, "body")?);
        if node.child_by_field_name("kind").is_none_or(|kind| kind.kind() == "var") {
            self.assigned(pattern)?;
        }
        node.child_by_field_name("value").map(|value| self.visit(value)).transpose()?;
        let list = self.visit(field(node, "right")?)?;
        let list = if field(node, "operator")?.kind() == "of" { list } else { unknown() };
        for item in items(list) {
            self.scoped(|script| {
                if node.child_by_field_name("kind").is_some() {
                    script.names(pattern)?.into_iter().for_each(|name| script.scope.declare(name));
                }
                script.bind(pattern, item)?;
                script.visit(body)
            })?;
        }
        Ok(unknown())
    }

    fn change(&mut self, node: Node<'a>, target: Node<'a>) -> Result<Value, Reason> {
        self.assigned(target)?;
        self.visit_children(node)
    }

    /// Notes that the names in a pattern, or the object that it is a member of, do not keep their value.
    fn assigned(&mut self, target: Node<'a>) -> Result<(), Reason> {
        let names = self.names(target)?;
        self.scope.changes.names.extend(names);
        Ok(())
    }

    fn changes_contents(&mut self, of: Node<'a>) {
        let is_collector = of.kind() == "identifier" && self.scope.is_collector(self.text(of));
        self.scope.changes.contents |= !is_collector && !self.is_new_list(of);
    }

    /// Whether it makes a list that no other name stands for.
    fn is_new_list(&self, node: Node<'a>) -> bool {
        let call = if node.kind() == "await_expression" { node.named_child(0) } else { Some(node) };
        let method = call.and_then(|call| call.child_by_field_name("function")?.child_by_field_name("property"));
        method.is_some_and(|method| MAKERS.contains(&self.text(method)))
    }

    fn visit_arguments(&mut self, given: &[Node<'a>]) -> Result<Vec<Value>, Reason> {
        let mut values = given.iter().map(|argument| self.visit(*argument)).collect::<Result<Vec<_>, _>>()?;
        // A spread moves the later ones.
        if let Some(spread) = given.iter().position(|argument| argument.kind() == "spread_element") {
            values.truncate(spread + 1);
        }
        Ok(values)
    }

    fn call(&mut self, node: Node<'a>) -> Result<Value, Reason> {
        let (callee, arguments) = (field(node, "function")?, field(node, "arguments")?);
        if let Some(helper) = self.helper(callee).filter(|_| arguments.kind() == "arguments") {
            let given = self.visit_arguments(&children(arguments))?;
            return self.follow_helper(helper, given);
        }
        let Some(object) = callee.child_by_field_name("object") else { return self.visit_children(node) };
        let method = self.key(callee)?;
        let method = method.as_str().filter(|_| !is_unknown(&method));
        match (self.text(object), method, &children(arguments)[..]) {
            ("tools", Some(name), given) if arguments.kind() == "arguments" => self.tool_call(node, name, given),
            ("tools", ..) => self.escape(node).and_then(|_| self.visit(arguments)),
            ("String", Some("raw"), _) if arguments.kind() == "template_string" && self.is_global("String") => {
                self.template(arguments, |text| Some(literals::raw(text)))
            }
            (_, Some("map" | "flatMap" | "forEach"), &[callback])
                if callback.kind() == "arrow_function" || self.helper(callback).is_some() =>
            {
                for item in items(self.visit(object)?) {
                    match self.helper(callback) {
                        Some(helper) => self.follow_helper(helper, vec![item])?,
                        None => self.follow(callback, vec![item])?,
                    };
                }
                Ok(unknown())
            }
            (name, method, given) => {
                if method.is_none_or(|method| CHANGERS.split(' ').any(|changer| changer == method)) {
                    self.changes_contents(object);
                }
                let receiver = match name {
                    "JSON" if self.is_global(name) => Value::Null,
                    "Object" if method.is_some_and(|method| !method.starts_with("getOwnPropertyDescriptor")) => {
                        unknown()
                    }
                    _ => self.visit(object)?,
                };
                let given = self.visit_arguments(given)?;
                self.method(name, receiver, method.unwrap_or_default(), &given)
            }
        }
    }

    fn is_global(&self, name: &str) -> bool {
        !self.scope.is_declared(name) && !self.scope.changes.names.contains(name) && !self.scope.changes.contents
    }

    fn tool_call(&mut self, node: Node<'a>, name: &str, given: &[Node<'a>]) -> Result<Value, Reason> {
        let values = self.visit_arguments(given)?;
        let arguments = values.into_iter().next().unwrap_or_else(|| Value::Object(Default::default()));
        self.copied += values::size(&arguments, 0)?;
        if self.copied > 2 * MAX_TEXT {
            return Err(Reason::TooLarge);
        }
        self.push(Part::new(self.text(node), What::Call(Call { name: name.into(), arguments }))).map(|()| unknown())
    }
}

/// The items of a list, or one unknown item.
fn items(list: Value) -> Vec<Value> {
    match list {
        Value::Array(items) if !items.is_empty() => items,
        _ => vec![unknown()],
    }
}
