-- Concat's result. Parts that an earlier Concat has already put side by side are taken from there in one
-- piece, or N layers that each join all earlier results would make N * N / 2 copies.
local list = require("base.list")
local view = require("ir.view")

---@alias JoinedPart { whole: View, start: Size, length: Size } along the axis

-- For each block, because another may not have run: where each part was last put, by its view and the axis.
---@type table<Node[], table<string, JoinedPart>>
local places_in = setmetatable({}, { __mode = "k" })

---@param parts View[]
---@param axis integer
---@param places table<string, JoinedPart>
---@return View[]
local function fewest_pieces(parts, axis, places)
  local pieces, run = {}, nil ---@type View[], JoinedPart?
  for _, part in ipairs(parts) do
    local place = places[axis .. " " .. part:key()]
    if run and place and place.whole == run.whole and place.start == run.start + run.length then
      run = { whole = run.whole, start = run.start, length = run.length + place.length }
      pieces[#pieces] = run.whole:slice(axis, run.start, run.length)
    else
      pieces[#pieces + 1], run = part, place
    end
  end
  return pieces
end

---@param b Builder
---@param parts View[]
---@param axis integer
---@return View
return function(b, parts, axis)
  if list.all(parts, view.class.is_constant) or #parts == 1 then
    return b:concat(parts, axis)
  end
  local places = places_in[b.nodes] or {}
  places_in[b.nodes] = places
  local whole, start = b:concat(parts, axis, fewest_pieces(parts, axis, places)), 0 ---@type View, Size
  for _, part in ipairs(parts) do
    local place = { whole = whole, start = start, length = part.shape[axis] }
    places[axis .. " " .. part:key()] = part.dtype == whole.dtype and place or nil
    start = start + place.length
  end
  return whole
end
