-- Removes the locals that a specialised kernel turns out not to need, and marks its unused parameters, so
-- that templates need no condition for each of them and the C still compiles without warnings.

---@param code string
---@return table<string, integer>
local function count_names(code)
  local counts = {}
  for before, name in code:gsub("/%*.-%*/", ""):gmatch("(%.?)([%a_][%w_]*)") do
    counts[name] = (counts[name] or 0) + (before == "" and 1 or 0)
  end
  return counts
end

---@param head string
---@param body string
---@return string
local function tidy_function(head, body)
  local counts
  repeat
    local before = #body
    counts = count_names(body)
    body = body:gsub("\n[^\n=(]*const [^\n=(]-([%w_]+) = [^\n]*;%f[\n]", function(name)
      return counts[name] == 1 and "" or nil
    end)
  until #body == before
  local marks = {}
  for parameter in head:match("%b()$"):gmatch("([%w_]+)[,)]") do
    marks[#marks + 1] = (counts[parameter] or 0) == 0 and ("\n(void)%s;"):format(parameter) or nil
  end
  return head .. " {" .. table.concat(marks) .. body:sub(2)
end

-- Layers of one shape have one text, which is then tidied and kept in memory only once.
---@type table<string, string>
local tidied = {}

---@param code string functions whose locals have one line each and a name of their own
---@return string
return function(code)
  tidied[code] = tidied[code] or code:gsub("(\nstatic [^\n(]*%b()) (%b{})", tidy_function)
  return tidied[code]
end
