-- Finds all that stops a model's build. It guesses the sizes and bounds that the user has yet to give, and
-- keeps what may be the fault of a guess apart from the faults of the model.
local Reach = require("read.reach")
local add_remedies = require("build.blockers.remedies")
local blockers = require("base.blockers")
local errors = require("base.errors")
local list = require("base.list")
local run_trials = require("build.blockers.trials")
local trial_sizes = require("read.trial_sizes")
local wording = require("base.wording")

-- Networks that halve an image five times accept the first two.
local SIZES = { 64, 224, 8, 1 }
local RANGES = { { size = 512, batch = 8 }, { size = 512 }, { size = 64 } }
local LONGEST_SHORT = 16

---@class TrialLowering
---@field guess Guess
---@field flags string[] that choose its sizes
---@field findings Finding[]
---@field doubts Finding[] those that other sizes or bounds might not have
---@field unsuited Finding? what some of the sizes in its ranges meet

---@param guess Guess
---@return integer for an extent that has none. A range's bound is generous already
local function guessed_bound(guess)
  return guess.size * (guess.low and 4 or 16)
end

---@param source SourceGraph
---@return UnsizedInput[] open
---@return UnsizedInput[] defaulted
local function unsized_inputs(source)
  local open, defaulted = {}, {}
  for _, input in ipairs(source.sizing and source.sizing.unsized or {}) do
    open[#open + 1] = input.is_open and input or nil
    defaulted[#defaulted + 1] = next(input.is_default) and input or nil
  end
  return open, defaulted
end

---@param source SourceGraph
---@param settings Settings
---@param reach Reach
---@param guess Guess
---@param first Finding[]?
---@return TrialLowering
local function try(source, settings, reach, guess, first)
  local sized, flags = trial_sizes.apply(source, guess)
  local findings = run_trials(sized, settings, guessed_bound(guess), first)
  local guessed = {
    tensors = list.names(source.sizing and source.sizing.unsized or {}),
    nodes = list.names(list.field(list.filter_by(findings, "kind", "bound"), "node")),
  }
  local follows_guess = reach:after(guessed)
  local doubts = list.filter((guessed.tensors[1] or guessed.nodes[1]) and findings or {}, function(finding)
    return not finding.kind and (not finding.node or follows_guess[finding.node.name])
  end)
  return { guess = guess, flags = flags, findings = findings, doubts = doubts }
end

---@param source SourceGraph
---@param settings Settings
---@param reach Reach
---@param first Finding[]?
---@return TrialLowering[] up to the first that leaves no doubt
local function try_guesses(source, settings, reach, first)
  local open, defaulted = unsized_inputs(source)
  local all, guesses = { try(source, settings, reach, { size = SIZES[1], leading = 1 }, first) }, {}
  for index = 2, (open[1] or list.find_by(all[1].findings, "kind", "bound")) and #SIZES or 0 do
    guesses[#guesses + 1] = { size = SIZES[index], leading = 1 }
  end
  local has_misfit = list.find_by(all[1].doubts, "is_misfit", true)
  for index = 1, defaulted[1] and has_misfit and #SIZES - 1 or 0 do
    guesses[#guesses + 1] = { size = SIZES[index], leading = SIZES[index] }
  end
  for _, guess in ipairs(guesses) do
    all[#all + 1] = all[#all].doubts[1] and try(source, settings, reach, guess) or nil
  end
  return all
end

---A fault that reads the same under every guess is the model's, unless it is one of shapes or indices, which
---all the guesses may have caused.
---@param all TrialLowering[] whose doubts shrink
local function settle_doubts(all)
  local times = {}
  for _, trial in ipairs(all) do
    for _, doubt in ipairs(trial.doubts) do
      times[blockers.text(doubt)] = (times[blockers.text(doubt)] or 0) + 1
    end
  end
  for _, trial in ipairs(all) do
    trial.doubts = list.filter(trial.doubts, function(doubt)
      return doubt.is_misfit or times[blockers.text(doubt)] < #all
    end)
  end
end

---@param all TrialLowering[]
---@param reach Reach
---@return TrialLowering the first of those that get furthest
local function best_of(all, reach)
  local best, least = all[1], math.huge
  for _, trial in ipairs(all) do
    local stopped = { nodes = {} }
    for _, doubt in ipairs(trial.doubts) do
      stopped.nodes[#stopped.nodes + 1] = doubt.node and doubt.node.name
    end
    local lost = #stopped.nodes < #trial.doubts and math.maxinteger
      or #list.sorted_keys((reach:after(stopped)))
    if lost < least then
      best, least = trial, lost
    end
  end
  return best
end

---@param suits fun(size: integer): boolean
---@param high integer which does
---@return integer a size that does, above one that does not
local function least_suiting(suits, high)
  local low = 0
  while high - low > 1 do
    local middle = (low + high) // 2
    if suits(middle) then
      high = middle
    else
      low = middle
    end
  end
  return high
end

---@param source SourceGraph
---@param settings Settings
---@param reach Reach
---@param best TrialLowering
---@return TrialLowering with ranges in place of its open sizes, unless those bring problems of their own
local function with_ranges(source, settings, reach, best)
  local open, places = unsized_inputs(source), list.field(best.findings, "place")
  local needs_fixed = settings.image
    or list.find(open, function(input)
      local has_fixed_state = (list.named(source.inputs, input.name) or {}).state
        and not next(source.sizing.grows or {})
      return has_fixed_state or list.named(settings.const_input, input.name)
    end)
  local function sound(guess)
    local trial = try(source, settings, reach, list.changed(guess, { leading = best.guess.leading }))
    return not (list.without(list.field(trial.findings, "place"), places)[1] or trial.doubts[1]) and trial
      or nil
  end
  for _, range in ipairs(open[1] and not needs_fixed and RANGES or {}) do
    local trial = sound(list.changed(range, { low = 1 }))
    if trial and (best.doubts[1] or not sound({ size = 1 })) and sound({ size = range.size }) then
      local low = least_suiting(function(size)
        return sound({ size = size }) ~= nil
      end, range.size)
      -- A model that needs a long input, such as a sound, gets room for that many of its shortest.
      local is_line = low > LONGEST_SHORT
        and list.all(open, function(input)
          return #list.filter(input.shape or {}, function(size)
            return type(size) == "string"
          end) <= 1
        end)
      trial = sound(list.changed(range, { low = low, size = is_line and low * range.size or range.size }))
        or trial
    end
    if trial then
      return list.changed(trial, { unsuited = best.doubts[1] })
    end
  end
  return best
end

---@param doubt Finding
---@return string
local function reason_of(doubt)
  return doubt.place .. ": " .. blockers.split(doubt.message)
end

---@param source SourceGraph
---@param all TrialLowering[]
---@param best TrialLowering
---@return Finding[] one for each input whose sizes the user must choose
local function size_findings(source, all, best)
  local open, defaulted = unsized_inputs(source)
  local caution = best.unsuited and ("not every size suits %s\n  "):format(reason_of(best.unsuited)) or ""
  local remedy = { advice = caution .. "choose the sizes that you need, for example", flags = best.flags }
  local function finding(input, message)
    local place = "input " .. errors.quote(input.name)
    local text = place .. " " .. message
    return { place = place, message = message, kind = "size", text = text, remedy = remedy }
  end
  local findings = list.map(open, function(input)
    return finding(
      input,
      input.shape and "has the open shape " .. wording.shape(input.shape) or "has no declared shape"
    )
  end)
  for _, input in ipairs(best.guess.leading ~= 1 and list.without(defaulted, open) or {}) do
    local misfit = "is taken as %s by default, which does not suit %s"
    table.insert(
      findings,
      finding(input, misfit:format(wording.shape(input.shape), reason_of(all[1].doubts[1])))
    )
  end
  return findings
end

---@param finding Finding that has a remedy with guessed numbers
---@param doubts Finding[]
local function warn_of_guess(finding, doubts)
  local others = #doubts > 1 and (" (and %d more)"):format(#doubts - 1) or ""
  local warning = "ingot had to guess, and the numbers below do not suit %s%s\n  %s"
  local advice = warning:format(reason_of(doubts[1]), others, finding.remedy.advice)
  finding.remedy = list.changed(finding.remedy, { advice = advice })
end

---A node that does not fit may be the fault of a size that was chosen, by the user or by default.
---@param source SourceGraph
---@param reach Reach
---@param findings Finding[]
local function point_to_sizes(source, reach, findings)
  local follows_choice = reach:after({ tensors = source.sizing and source.sizing.flexible })
  for _, finding in ipairs(findings) do
    local may_be_sizes = finding.is_misfit and not finding.is_in_constants
    if may_be_sizes and finding.node and follows_choice[finding.node.name] then
      finding.message = blockers.split(finding.message)
        .. "; check that the inputs have sizes that the model was made for (--dim, --input_shape)"
    end
  end
end

---@param source SourceGraph without gears; its inputs' shapes may be open
---@param settings Settings
---@param first Finding[]? what its lowering has found, if the shapes are fixed
---@return Finding[] with their remedies
return function(source, settings, first)
  local reach = Reach.new(source)
  local all = try_guesses(source, settings, reach, first)
  settle_doubts(all)
  local best = with_ranges(source, settings, reach, best_of(all, reach))
  local findings = list.join(size_findings(source, all, best), best.findings)
  add_remedies({
    inputs = source.inputs,
    reach = reach,
    settings = settings,
    findings = findings,
    bound = guessed_bound(best.guess),
  })
  local guessing = list.find(findings, function(finding)
    return finding.kind == "size" or finding.kind == "bound"
  end)
  if guessing and best.doubts[1] then
    warn_of_guess(guessing, best.doubts)
    findings = list.without(findings, best.doubts)
  end
  point_to_sizes(source, reach, findings)
  return list.filter(findings, function(finding)
    return finding.kind ~= "consequence"
  end)
end
