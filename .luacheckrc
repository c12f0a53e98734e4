std = "lua54"
max_line_length = 110

-- These files only declare the C modules' types, so their functions are empty.
files["gen/host/meta"] = { unused = false }

-- Tests quote printed graphs, whose lines cannot be broken.
files["tests/unit/lua"] = { max_string_line_length = false }
