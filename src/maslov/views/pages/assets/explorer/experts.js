// In a mixture of experts, those that add most to the token's logit.

function drawExperts(decision) {
  const rows = decision.experts.map((expert) => [
    sourceElement(expert.name),
    expert.weight.toFixed(2),
    signed(expert.to_logit),
    signed(expert.to_margin),
  ]);
  put("active-experts", data.active_experts);
  putTable("experts", ["expert", ">router weight", ">to logit", ">to margin"], rows);
}
