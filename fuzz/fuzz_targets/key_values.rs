//! Any line of `key=value` arguments is read or gives an error, and a plain command loses no word.

#![no_main]

use rolecall_engine::ArgSpec;
use rolecall_engine::model::parse_key_values;
use rolecall_template::Text;

libfuzzer_sys::fuzz_target!(|line: &str| check(line));

fn check(line: &str) {
    let text = Text::role(line);
    let (as_options, as_command) = (parse_key_values(&text, false), parse_key_values(&text, true));
    assert_eq!(as_options.is_ok(), as_command.is_ok());
    if let Ok(arguments) = as_command
        && !line.contains(['=', '\\'])
    {
        let command = arguments.get(ArgSpec::FREE_FORM).and_then(|text| text.as_str()).unwrap_or_default();
        assert_eq!(command, line.trim_start_matches([' ', '\n']));
    }
}
