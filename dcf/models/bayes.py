from dcf.models.rating import RatingModel


class Bayes(RatingModel):
    pass
