//! What PTX declares about its kernels.

/// A parameter's PTX type, such as `u32` or `f32`. A struct passed by value is `b8[N]`.
pub type Parameter = String;

/// Each `.entry` of a PTX module, with its parameters.
pub fn entries(ptx: &str) -> Vec<(String, Vec<Parameter>)> {
    let code: String = ptx
        .lines()
        .flat_map(|line| [line.split("//").next().unwrap_or_default(), " "])
        .collect();
    let parameter = |text: &str| {
        let is_type =
            |word: &&str| word.starts_with(['u', 's', 'f', 'b']) && word[1..].parse::<u8>().is_ok();
        let of_type = text
            .split(|c: char| c == '.' || c.is_whitespace())
            .find(is_type)?;
        Some(format!(
            "{of_type}{}",
            text.find('[').map_or("", |bracket| text[bracket..].trim())
        ))
    };
    let entry = |text: &str| {
        let (name, rest) = text.split_at(text.find(['(', '{'])?);
        let list = rest
            .strip_prefix('(')
            .and_then(|rest| rest.split(')').next())
            .unwrap_or_default();
        Some((
            name.split_whitespace().next()?.to_owned(),
            list.split(',').filter_map(parameter).collect(),
        ))
    };
    code.split(".entry").skip(1).filter_map(entry).collect()
}
