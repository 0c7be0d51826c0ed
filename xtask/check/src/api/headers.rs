//! All that the release's C headers declare is still there, with the same type.
//!
//! Each old header becomes a program that includes today's, and uses each macro, type, field,
//! variable and function. A struct may gain fields at its end, and a macro may change its value.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};
use xtask_build::rcce::Installation;

use super::release::Release;

pub fn check(Release { today, sh }: &Release) -> Result<()> {
    let folder = sh.current_dir().join("target/headers");
    let write = |header: &Path, flag| -> Result<_> {
        let source = folder.join(header.with_extension("c").file_name().unwrap_or_default());
        sh.write_file(&source, program_for(sh, header, flag)?)?;
        Ok(source)
    };
    // This header is generated from the library's source, so what it declares also links.
    let source = write(Path::new("c/include/mpb.h"), "-UGORY")?;
    cmd!(today, "cc -Werror -fsyntax-only -Ic/include {source}").quiet().run()?;

    let rcce = Installation::for_trial(today)?;
    // iRCCE_lib.h only includes these.
    for header in ["RCCE.h", "RCCE_lib.h", "iRCCE.h"] {
        for flag in ["-UGORY", "-DGORY"] {
            let source = write(&Path::new("rcce/include").join(header), flag)?;
            rcce.compile(&format!("cc {flag}"), &source.to_string_lossy(), "released")?;
        }
    }
    Ok(())
}

fn program_for(sh: &Shell, header: &Path, flag: &str) -> Result<String> {
    let name = header.file_name().unwrap_or_default().display();
    let (mut program, mut code) =
        (format!("#include <stddef.h>\n#include <{name}>\n"), String::new());
    let mut is_own = false;
    for line in cmd!(sh, "cc -E -dD {flag} {header}").read()?.lines() {
        // The preprocessor marks each change of file with `# LINE "FILE"`.
        if line.starts_with("# ") {
            is_own = line.split('"').nth(1) == header.to_str();
        } else if let Some(name) = line.strip_prefix("#define ").filter(|_| is_own) {
            let name = name.split([' ', '(']).next().unwrap_or_default();
            writeln!(program, "#ifndef {name}\n#error {name} is gone\n#endif")?;
        } else if is_own && !line.starts_with('#') {
            code.extend([line, " "]);
        }
    }
    ensure!(code.contains(';'), "found no declaration in {name}");
    let mut depth = 0;
    let ends_declaration = |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ';' && depth == 0
    };
    program += "int main(void) {\n";
    for declaration in declarations(code.split(ends_declaration)) {
        writeln!(program, "{{ {} }}", use_of(declaration)?)?;
    }
    Ok(program + "}\n")
}

fn declarations<'a>(pieces: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    pieces.map(str::trim).filter(|piece| !piece.is_empty())
}

/// Statements that compile and link only if today's header agrees with `declaration`.
fn use_of(declaration: &str) -> Result<String> {
    let Some(definition) = declaration.strip_prefix("typedef ") else {
        return point(declaration.trim_start_matches("extern "), |name| format!("&{name}"));
    };
    let Some((fields, name)) = definition.split_once('{').and_then(|it| it.1.split_once('}'))
    else {
        return point(definition, |name| format!("({name} *)0"));
    };
    let mut uses = format!("static {name} new; struct old {{ {fields} }};");
    for field in declarations(fields.split(';')) {
        let (_, field_name, _) = split_at_name(field)?;
        let offset = |of: &str| format!("offsetof({of}, {field_name})");
        let (old, new) = (offset("struct old"), offset(name));
        write!(uses, "\n  _Static_assert({old} == {new}, \"{field_name} has moved\");")?;
        write!(uses, " (void)sizeof(&((struct old *)0)->{field_name} == &new.{field_name});")?;
    }
    Ok(uses)
}

/// Declares a pointer to the type in `declaration`, and sets it to the `target` for its name.
fn point(declaration: &str, target: impl Fn(&str) -> String) -> Result<String> {
    let (before, name, after) = split_at_name(declaration)?;
    Ok(format!("{before}(*volatile pointer){after} = {}; (void)pointer;", target(name)))
}

/// Finds the name in a declaration such as `int *name[4]`, `int name(void)` or `int (*name)(void)`.
fn split_at_name(declaration: &str) -> Result<(&str, &str, &str)> {
    let ends_name = |&(at, _): &(usize, &str)| !declaration[at..].starts_with("(*");
    let end = declaration.match_indices(['(', ')', '[']).find(ends_name);
    let (rest, after) = declaration.split_at(end.map_or(declaration.len(), |(at, _)| at));
    let start = rest.rfind([' ', '*']).with_context(|| format!("`{declaration}` has no name"))?;
    Ok((&rest[..=start], &rest[start + 1..], after))
}
